#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/base/align.hpp"

namespace bulkhead::detail {

/// An `optional` without the flag, for a value that needs no destructor: a task that has ended
/// without an error has one.
template <class T>
union PlainValue {
  PlainValue() noexcept {}  // NOLINT(modernize-use-equals-default): leaves it unset

  template <class From>
  void emplace(From&& from) {
    std::construct_at(std::addressof(value), std::forward<From>(from));
  }
  T& operator*() noexcept { return value; }

  std::remove_cv_t<T> value;
};

/// An `optional` of an over-aligned type, which leaves its owner's alignment as it is.
template <class T>
class OverAlignedValue {
  using Held = std::optional<T>;

 public:
  OverAlignedValue() noexcept { ::new (address()) Held; }
  OverAlignedValue(const OverAlignedValue&) = delete;
  OverAlignedValue& operator=(const OverAlignedValue&) = delete;
  ~OverAlignedValue() { held().~Held(); }

  template <class From>
  void emplace(From&& from) {
    held().emplace(std::forward<From>(from));
  }
  T& operator*() noexcept { return *held(); }

 private:
  void* address() noexcept { return align_up(room_, alignof(Held)); }
  Held& held() noexcept { return *std::launder(static_cast<Held*>(address())); }

  std::byte room_[sizeof(Held) + alignof(Held)];
};

/// Where a task keeps its value. Compilers put a promise after two pointers, unless it needs more
/// alignment than those give.
template <class T>
using TaskValue = std::conditional_t<
    (alignof(T) > 2 * sizeof(void*)), OverAlignedValue<T>,
    std::conditional_t<std::is_trivially_destructible_v<T>, PlainValue<T>, std::optional<T>>>;

}  // namespace bulkhead::detail
