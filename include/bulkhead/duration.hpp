#pragma once

#include <chrono>
#include <compare>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead {

using TimePoint = std::chrono::steady_clock::time_point;

/// Any std::chrono duration, saturated to nanoseconds, so that `hours::max()` means "never".
class Duration {
 public:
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

  static constexpr Duration never() {
    Duration longest;
    longest.value_ = std::chrono::nanoseconds::max();
    return longest;
  }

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
