#pragma once

#include <atomic>
#include <cstdint>

#include "bulkhead/detail/base/rough_ticks.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Tells thieves when one worker's forks are worth a look. It holds only hints, and orders nothing.
///
/// A loop pushes what it has left before each chunk, reluctantly, in case that chunk is slow. Each
/// look would then cost it a cache miss. So the thief that finds such a push tells all to stay away
/// for a while, and they take it only if it is still there after that.
class alignas(cache_line) ForkNotice {
 public:
  /// Owner. The forks below this index are worth a steal at once.
  void invite(std::int64_t below) noexcept { invited_below_.store(below, relaxed); }

  bool has_invited(const auto& forks) const noexcept {
    return forks.top() < invited_below_.load(relaxed);
  }

  /// Thief. False while it should stay away from `forks`.
  bool allows_look(const auto& forks) noexcept {
    const std::int64_t invited = invited_below_.load(relaxed);
    const bool is_current = invited == seen_invited_.load(relaxed);
    if (is_current) {
      if (rough_ticks() - seen_at_.load(relaxed) < patience) return false;
      seen_invited_.store(-1, relaxed);  // Spares later looks the clock.
    }
    forks.prefetch();
    const std::uint64_t push = forks.reluctance();
    if (push == 0 || push == seen_push_.load(relaxed)) return true;
    seen_at_.store(rough_ticks(), relaxed);
    seen_invited_.store(invited, relaxed);
    seen_push_.store(push, relaxed);
    return false;
  }

 private:
  /// In `rough_ticks`. Longer than a loop's chunk of cheap items.
  static constexpr std::uint64_t patience = 14'000;

  std::atomic<std::int64_t> invited_below_{0};
  // By the last thief that found a reluctant push.
  std::atomic<std::int64_t> seen_invited_{-1};
  std::atomic<std::uint64_t> seen_push_{0};
  std::atomic<std::uint64_t> seen_at_{0};
};

}  // namespace bulkhead::detail
