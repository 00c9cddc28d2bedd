#pragma once

#include <chrono>
#include <compare>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead {

/// A moment on the steady clock. `max()` means "never".
using TimePoint = std::chrono::steady_clock::time_point;

/// Any std::chrono duration, saturated to nanoseconds, so that `hours::max()` means "never". A
/// plain value, none of whose members throws.
class Duration {
 public:
  /// Zero.
  constexpr Duration() = default;

  template <class Rep, class Period>
  constexpr Duration(std::chrono::duration<Rep, Period> from) {
    const long double count = std::chrono::duration<long double, std::nano>(from).count();
    constexpr auto most = std::chrono::nanoseconds::max();
    constexpr auto limit = static_cast<long double>(most.count());
    if (count <= -limit) {
      value_ = -most;
    } else if (count < limit) {
      value_ = std::chrono::nanoseconds(static_cast<std::chrono::nanoseconds::rep>(count));
    } else {
      value_ = most;
    }
  }

  /// Longer than any other.
  static constexpr Duration never() {
    Duration longest;
    longest.value_ = std::chrono::nanoseconds::max();
    return longest;
  }

  /// `nanoseconds::max()` for `never`.
  constexpr std::chrono::nanoseconds chrono() const { return value_; }

  /// The time this long after `start`: never before it, and `TimePoint::max()` on overflow.
  constexpr TimePoint after(TimePoint start) const {
    if (value_.count() <= 0) return start;
    if (*this == never() || start > TimePoint::max() - value_) return TimePoint::max();
    return start + value_;
  }

  friend constexpr auto operator<=>(const Duration&, const Duration&) = default;

 private:
  std::chrono::nanoseconds value_{};
};

}  // namespace bulkhead
