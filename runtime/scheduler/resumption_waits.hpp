#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "bulkhead/detail/threads/thread_state.hpp"
#include "bulkhead/histogram.hpp"
#include "runtime/time/timers.hpp"

namespace bulkhead::detail {

/// How long runnables waited between their hand-over to a pool and a thread's taking them.
///
/// Two readings of the clock are a good part of a `yield`, so only a sample is timed. Any thread
/// may call any of this, and none takes a lock.
class ResumptionWaits {
 public:
  /// A thread times its first hand-over, and then one in this many. It is a prime, so that a short
  /// cycle of hand-overs does not always show the same one.
  static constexpr unsigned period = 31;

  /// Call before queueing `runnable`.
  static void stamp(Runnable& runnable, const Timers& clock) noexcept {
    runnable.handed_over_at = {};
    if (until_sample_-- == 0) [[unlikely]] {
      until_sample_ = period - 1;
      runnable.handed_over_at = clock.stamp();
    }
  }

  /// Call after taking a runnable that went through `stamp`, and before running it.
  void record(const Runnable& runnable, const Timers& clock) noexcept {
    if (runnable.handed_over_at.count() != 0) [[unlikely]] {
      add(clock.stamp() - runnable.handed_over_at);
    }
  }

  /// The last wait that was timed, or zero after `end_backlog`.
  std::chrono::nanoseconds latest() const noexcept { return latest_.load(relaxed); }
  /// A thread has nothing to do, so the waits so far say nothing of the next.
  void end_backlog() noexcept { latest_.store({}, relaxed); }

  void add_to(Histogram& sum) const noexcept;

 private:
  void add(std::chrono::nanoseconds wait) noexcept;

  static inline constinit thread_local unsigned until_sample_ = 0;

  std::atomic<std::chrono::nanoseconds> latest_{};
  std::atomic<double> total_{0};
  std::array<std::atomic<std::uint64_t>, Histogram::bucket_count> buckets_{};
};

}  // namespace bulkhead::detail
