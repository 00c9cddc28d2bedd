#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace bulkhead::detail {

/// When a busy worker *patrols*: looks at its timers, and at work that waits for other workers.
///
/// Reading the clock would be a large part of a short turn, so it counts turns, and lets fewer pass
/// the longer they are. Times are `rough_ticks`.
class PatrolPace {
 public:
  /// Counts a turn. If it returns true, `begin` must follow.
  bool is_due() noexcept { return --turns_left_ <= 0; }
  void make_due() noexcept { turns_left_ = 0; }

  void begin(std::uint64_t now) noexcept {
    const bool is_late = now - std::exchange(last_, now) > longest_round;
    turns_left_ = period_ = is_late ? std::max(period_ / 4, 1) : std::min(2 * period_, most_turns);
  }

 private:
  static constexpr int most_turns = 61;
  static constexpr std::uint64_t longest_round = 100'000;

  int turns_left_ = 1;
  int period_ = 1;
  std::uint64_t last_ = 0;
};

}  // namespace bulkhead::detail
