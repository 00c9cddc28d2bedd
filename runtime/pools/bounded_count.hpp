#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "bulkhead/detail/base/permit_counter.hpp"

namespace bulkhead::detail {

/// An exact bound, which may change, on how many are inside. A refusal means that the count stood
/// at the limit during the call.
class alignas(cache_line) BoundedCount {
  using Counter = PermitCounter<>;

 public:
  bool try_enter() noexcept {
    if (free_.try_take(1)) return true;
    if (!free_.may_have_free()) return false;
    const Counter::Exact exact(free_);
    if (exact.free <= 0) return false;
    --exact.free;
    return true;
  }

  /// True if somebody may have been refused for want of this unit.
  bool leave() noexcept {
    if (free_.try_give_back(1, 1)) return false;
    const Counter::Exact exact(free_);
    return exact.free++ <= 0;
  }

  /// Exact unless some come or go meanwhile.
  std::int64_t inside() const noexcept { return std::max<std::int64_t>(limit() - free_.free(), 0); }

  /// False only if it is full.
  bool may_have_room() const noexcept { return free_.may_have_free(); }
  std::int64_t limit() const noexcept { return limit_.load(seq_cst); }

  /// Those inside stay, even if they are now too many.
  void set_limit(std::size_t limit) noexcept {
    const auto next = static_cast<std::int64_t>(std::min<std::size_t>(limit, Counter::most));
    const Counter::Exact exact(free_);
    exact.free += next - limit_.exchange(next, seq_cst);
  }

  /// For one that has just entered. While threads keep units of their own, a count means reading
  /// all of theirs. So one is made only once a good many more units are out than ever before.
  void note_peak() noexcept {
    if (const std::optional<std::int64_t> uncached = free_.outside_caches()) {
      const std::int64_t out = limit() - *uncached;
      std::int64_t next = next_count_at_.load(relaxed);
      if (out < next || !next_count_at_.compare_exchange_strong(
                            next, out + 8 * std::int64_t{shards_in_use()}, relaxed))
        return;
    }
    static_cast<void>(peak());
  }

  /// The most that were seen inside, now included.
  std::int64_t peak() const noexcept {
    const std::int64_t now = inside();
    std::int64_t peak = peak_.load(relaxed);
    while (now > peak && !peak_.compare_exchange_weak(peak, now, relaxed)) continue;
    return std::max(now, peak);
  }

 private:
  Counter free_;
  std::atomic<std::int64_t> limit_{0};
  mutable std::atomic<std::int64_t> peak_{0};
  std::atomic<std::int64_t> next_count_at_{0};
};

}  // namespace bulkhead::detail
