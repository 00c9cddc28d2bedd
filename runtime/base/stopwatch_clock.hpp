#pragma once

#include <chrono>
#include <cstdint>

namespace bulkhead::detail {

/// A clock for the lengths of jobs, at a third of the steady clock's cost, and without its wait for
/// earlier instructions. Its rate is right to about a thousandth, so it will not do for deadlines.
class StopwatchClock {
 public:
  /// Before the first `now`, on any thread that leads to it. Only the first call takes time.
  static void calibrate() noexcept;

  static std::chrono::nanoseconds now() noexcept {
#if defined(__x86_64__)
    if (nanoseconds_per_tick_ != 0) [[likely]] {
      const auto scaled = static_cast<__uint128_t>(__builtin_ia32_rdtsc()) * nanoseconds_per_tick_;
      return std::chrono::nanoseconds(static_cast<std::int64_t>(scaled >> fraction_bits));
    }
#endif
    return std::chrono::steady_clock::now().time_since_epoch();
  }

 private:
  static constexpr int fraction_bits = 32;

  // 0 where the kernel does not trust the time-stamp counter.
  static inline constinit std::uint64_t nanoseconds_per_tick_ = 0;
};

}  // namespace bulkhead::detail
