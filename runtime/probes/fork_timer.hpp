#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Times the work between one worker's forks, when an observer asks.
///
/// A fork is too cheap to count. So the observer raises the worker's `Demand`, which sends its next
/// push down the slow path, and the worker keeps that raised for a *burst* of pushes. All that the
/// two share is a hint or a statistic, and orders no memory.
class ForkTimer {
 public:
  /// Of the bursts that were over almost as soon as they were asked for. The others tell nothing:
  /// a worker that forks seldom may still fork many times in a row.
  struct Totals {
    std::uint64_t bursts = 0;
    std::chrono::nanoseconds gaps{};  ///< The sum of each burst's mean time between two pushes.
  };

  /// Worker, as it starts.
  void adopt_thread() noexcept;

  /// Observer, which must then raise the demand. False if the worker has no thread.
  bool request() noexcept;
  Totals totals() const noexcept { return {bursts_.load(relaxed), gaps_.load(relaxed)}; }

  /// Worker. While this holds, it calls the next two around each answer to its demand.
  bool is_requested() const noexcept { return is_requested_.load(relaxed); }
  /// A loop that forks once for many items is not too fine, so such a push voids the burst.
  void end_gap(bool is_for_many_items) noexcept;
  /// True if the demand must stay raised.
  bool begin_gap() noexcept;

 private:
  std::atomic<clockid_t> cpu_clock_{CLOCK_REALTIME};  // That value until there is a thread.
  std::atomic<bool> is_requested_{false};
  std::atomic<std::chrono::nanoseconds> cpu_at_request_{};
  std::atomic<std::uint64_t> bursts_{0};
  std::atomic<std::chrono::nanoseconds> gaps_{};

  // The worker's own, for the burst under way.
  unsigned pushes_ = 0;
  bool is_void_ = false;
  std::chrono::nanoseconds gap_began_{};
  std::chrono::nanoseconds burst_gaps_{};
};

}  // namespace bulkhead::detail
