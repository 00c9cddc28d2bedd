#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "bulkhead/detail/base/rough_ticks.hpp"
#include "bulkhead/duration.hpp"
#include "runtime/base/futex.hpp"

namespace bulkhead::detail {

/// Spins for this many `rough_ticks`.
inline void pause_for(std::uint64_t ticks) noexcept {
  for (const std::uint64_t start = rough_ticks(); rough_ticks() - start < ticks;) cpu_relax();
}

/// Paces a search, and ends it after the pool's `idle_spin`.
class Spin {
 public:
  Spin(Duration length, bool is_alone) noexcept : length_(length), is_alone_(is_alone) {}

  /// Pauses between two looks. False when it is time to sleep.
  bool again() noexcept {
    if (length_ <= Duration()) return false;
    if (rounds_ == 0 && is_alone_ && is_crowded()) return false;
    if (++rounds_ % rounds_between_yields != 0) {
      for (int i = 0; i < pauses_per_round; ++i) cpu_relax();
      return true;
    }
    const TimePoint now = std::chrono::steady_clock::now();
    if (rounds_ == rounds_between_yields) until_ = length_.after(now);
    // The thread that will bring work may be waiting for this very CPU.
    sched_yield();
    // A lone searcher is relied on, so one that a busy neighbour keeps off its CPU delays work that
    // a sleeper would have been woken for. Such a worker sleeps at once for a while, and for longer
    // each time that the neighbour is still there.
    const TimePoint back = std::chrono::steady_clock::now();
    if (back - now > long_absence) {
      crowded_until = back + penalty;
      penalty = std::min(2 * penalty + long_absence, longest_penalty);
    } else {
      penalty -= penalty / 8;
    }
    return back < until_;
  }

  /// Whether a neighbour has lately kept the calling thread off its CPU.
  static bool is_crowded() noexcept {
    if (crowded_until != TimePoint() && crowded_until <= std::chrono::steady_clock::now()) {
      crowded_until = {};
    }
    return crowded_until != TimePoint();
  }

 private:
  static inline constinit thread_local TimePoint crowded_until{};
  static inline constinit thread_local std::chrono::nanoseconds penalty{};
  static constexpr std::chrono::nanoseconds long_absence = std::chrono::milliseconds(1);
  static constexpr std::chrono::nanoseconds longest_penalty = std::chrono::milliseconds(200);
  static constexpr int pauses_per_round = 2;
  static constexpr unsigned rounds_between_yields = 32;

  Duration length_;
  bool is_alone_;
  TimePoint until_;
  unsigned rounds_ = 0;
};

}  // namespace bulkhead::detail
