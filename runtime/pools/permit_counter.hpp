#pragma once

#include <cstdint>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// An exact bound on how many are inside.
///
/// Invariant: `entered_ - left_` never rises above the limit, and a refusal means that it stood at
/// the limit during the call. Both counts only rise, so a stale `left_seen_` errs towards a
/// refusal, which is checked against `left_` itself. Entering and leaving share no cache line until
/// then.
template <class Sync = NativeSync>
class PermitCounter {
 public:
  bool try_enter() noexcept {
    const std::int64_t limit = limit_.load(seq_cst);
    // Read before `left_`: new entries less old exits would be too many.
    std::int64_t entered = entered_.load(seq_cst);
    do {
      Sync::weak_point();
      if (entered - left_seen_.load(acquire) >= limit) {
        // With `leave`: either this sees the permit, or the leaver sees who was refused it.
        const std::int64_t left = left_.load(seq_cst);
        if (entered - left >= limit) return false;
        left_seen_.store(left, release);
      }
    } while (!entered_.compare_exchange_weak(entered, entered + 1, seq_cst, seq_cst));
    return true;
  }

  /// For one that has just entered. It reads the leavers' line only if there may be a new peak.
  void note_peak() noexcept {
    const std::int64_t entered = entered_.load(seq_cst);
    std::int64_t peak = peak_.load(relaxed);
    if (entered - left_seen_.load(relaxed) <= peak) return;
    const std::int64_t left = left_.load(seq_cst);
    left_seen_.store(left, release);
    while (entered - left > peak &&
           !peak_.compare_exchange_weak(peak, entered - left, relaxed, relaxed)) {
    }
  }
  std::int64_t peak() const noexcept { return peak_.load(relaxed); }

  void leave() noexcept { left_.fetch_add(1, seq_cst); }

  /// True if somebody may have been refused for want of this permit.
  bool leave_was_full() noexcept {
    const std::int64_t left = left_.fetch_add(1, seq_cst);
    Sync::weak_point();
    return entered_.load(seq_cst) - left >= limit_.load(seq_cst);
  }

  /// May be too low while others come and go, never too high.
  std::int64_t inside() const noexcept {
    const std::int64_t entered = entered_.load(seq_cst);
    const std::int64_t left = left_.load(seq_cst);
    return entered > left ? entered - left : 0;
  }

  bool has_room() const noexcept { return inside() < limit(); }
  std::int64_t limit() const noexcept { return limit_.load(seq_cst); }

  /// Those inside stay, even if they are now too many.
  void set_limit(std::int64_t limit) noexcept { limit_.store(limit, seq_cst); }

 private:
  using Count = typename Sync::template Atomic<std::int64_t>;

  alignas(cache_line) Count limit_{0};
  alignas(cache_line) Count entered_{0};
  Count left_seen_{0};  // Its releases pass on, to `try_enter`, what was acquired from `left_`.
  Count peak_{0};
  alignas(cache_line) Count left_{0};
};

}  // namespace bulkhead::detail
