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
  /// For tests: gives the time of the thread with this CPU clock, in place of both.
  using Fake = Time (*)(clockid_t);

  WorkClock(clockid_t cpu_clock, Fake fake) noexcept : cpu_clock_(cpu_clock), fake_(fake) {
    for (int i = 0; i < 16; ++i) {
      const Time before = now();
      cost_ = std::min(cost_, now() - before);
    }
    compare();
    began_ = ended_ = now();
  }

  void begin_lap() noexcept {
    began_ = now();
    if (began_ - ended_ < longest_gap) return;
    compare();
    began_ = now();
  }

  Time end_lap() noexcept {
    ended_ = now();
    const Time off_cpu = ended_ - compared_at_ < longest_stretch ? Time() : compare();
    return std::max(ended_ - began_ - cost_ - off_cpu, Time());
  }

 private:
  static constexpr std::chrono::microseconds longest_gap{3};  // Between two laps.
  static constexpr std::chrono::microseconds longest_stretch{20};

  Time now() const noexcept { return fake_ != nullptr ? fake_(cpu_clock_) : StopwatchClock::now(); }

  /// How long the thread has been off its CPU since the last call.
  Time compare() noexcept {
    const Time cpu = fake_ != nullptr ? fake_(cpu_clock_) : cpu_time_on(cpu_clock_);
    const Time wall = now();
    const Time off_cpu = wall - std::exchange(compared_at_, wall) - (cpu - cpu_then_);
    cpu_then_ = cpu;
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
