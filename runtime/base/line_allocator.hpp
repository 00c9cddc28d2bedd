#pragma once

#include <cstddef>
#include <new>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Gives whole cache lines, for what one thread keeps using. The heap might put another's beside
/// it.
template <class T>
struct LineAllocator {
  using value_type = T;

  LineAllocator() = default;
  template <class U>
  explicit LineAllocator(const LineAllocator<U>& /*other*/) noexcept {}

  static T* allocate(std::size_t count) {
    const std::size_t lines = (count * sizeof(T) + cache_line - 1) / cache_line;
    return static_cast<T*>(::operator new(lines * cache_line, std::align_val_t{cache_line}));
  }
  static void deallocate(T* block, std::size_t /*count*/) noexcept {
    ::operator delete(block, std::align_val_t{cache_line});
  }

  friend bool operator==(LineAllocator, LineAllocator) = default;
};

}  // namespace bulkhead::detail
