#pragma once

#include "bulkhead/detail/io/io_operation.hpp"

namespace bulkhead {

/// What a descriptor is ready for, or is awaited for: `read`, `write`, both or `none`.
class Ready {
 public:
  static const Ready none, read, write;

  /// `none`.
  constexpr Ready() = default;

  /// False for `none`.
  constexpr explicit operator bool() const noexcept { return bits_ != 0; }
  constexpr Ready operator|(Ready other) const noexcept { return Ready(bits_ | other.bits_); }
  constexpr Ready operator&(Ready other) const noexcept { return Ready(bits_ & other.bits_); }
  constexpr Ready& operator|=(Ready other) noexcept { return *this = *this | other; }
  constexpr bool operator==(const Ready&) const = default;

 private:
  constexpr explicit Ready(unsigned bits) noexcept : bits_(bits) {}

  unsigned bits_ = 0;
};

inline constexpr Ready Ready::none{};
inline constexpr Ready Ready::read{1U};
inline constexpr Ready Ready::write{2U};

namespace detail {

/// An operation that gives what its descriptor is ready for.
class [[nodiscard]] IoWait : public IoOperation {
 public:
  using IoOperation::IoOperation;

  Ready await_resume();
};

}  // namespace detail
}  // namespace bulkhead
