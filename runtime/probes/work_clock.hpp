#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <utility>

#include "runtime/base/cpu_clock.hpp"
#include "runtime/base/stopwatch_clock.hpp"

namespace bulkhead::detail {

/// Times laps of one thread's CPU time, for any thread that holds its owner's lock.
///
/// The CPU clock takes a system call. So a lap is timed by the stopwatch, and the two are compared
/// only after a stretch that is long enough to hide a sleep, or another thread's turn.
class WorkClock {
 public:
  using Time = std::chrono::nanoseconds;
  enum class Reading : bool { stopwatch, cpu };
  /// For tests: stands in for both clocks of the thread that has this CPU clock.
  using Fake = Time (*)(clockid_t, Reading);

  WorkClock(clockid_t cpu_clock, Fake fake) noexcept : cpu_clock_(cpu_clock), fake_(fake) {
    for (int i = 0; i < 16; ++i) {
      const Time before = now();
      cost_ = std::min(cost_, now() - before);
    }
    compare(now());
    began_ = ended_ = compared_at_;
  }

  void begin_lap() noexcept {
    began_ = now();
    if (began_ - ended_ < longest_gap) return;
    compare(began_);
    began_ = compared_at_;
  }

  Time end_lap() noexcept {
    ended_ = now();
    const Time off_cpu = ended_ - compared_at_ < longest_stretch ? Time() : compare(ended_);
    return std::max(ended_ - began_ - cost_ - off_cpu, Time());
  }

 private:
  static constexpr std::chrono::microseconds longest_gap{3};  // Between two laps.
  static constexpr std::chrono::microseconds longest_stretch{20};

  Time now() const noexcept {
    return fake_ != nullptr ? fake_(cpu_clock_, Reading::stopwatch) : StopwatchClock::now();
  }

  /// How long the thread was off its CPU from the last call until `wall`, which was just read.
  ///
  /// The system call is left out of both stretches. In it the kernel often finds that the thread's
  /// time slice is over, and a wait that follows is no part of any lap.
  Time compare(Time wall) noexcept {
    const Time cpu = fake_ != nullptr ? fake_(cpu_clock_, Reading::cpu) : cpu_time_on(cpu_clock_);
    const Time off_cpu = wall - compared_at_ - (cpu - std::exchange(cpu_then_, cpu));
    compared_at_ = now();
    return std::max(off_cpu, Time());
  }

  clockid_t cpu_clock_;
  Fake fake_;
  Time cost_ = Time::max();  // Of one reading.
  Time began_{};
  Time ended_{};
  Time compared_at_{};
  Time cpu_then_{};
};

}  // namespace bulkhead::detail
