#pragma once

#include <atomic>
#include <chrono>

#include "bulkhead/detail/base/sync.hpp"
#include "runtime/time/timer_heap.hpp"

namespace bulkhead::detail {

/// The timers that one shard's thread has armed. If that *owner* is a worker it fires them between
/// its turns. The timer thread fires whatever the owner does not, when it *visits*.
///
/// Invariant, under the lock: the timer thread has been asked to visit by `visit_by_`, or is about
/// to be. That is no later than the earliest timer, unless the queue is *attended*: its owner has
/// fired timers since the visit before last, and the next visit comes within a `tick`.
class TimerQueue {
 public:
  /// The longest that a timer is left to an owner that has just become stuck.
  static constexpr std::chrono::microseconds tick{200};
  /// The most that one call fires.
  static constexpr unsigned batch = 64;

  enum class Armed : unsigned char { no, yes, needs_visit };

  /// Refuses once `is_stopping`. After `needs_visit` the caller must ask for one by `due`. Throws
  /// bad_alloc.
  Armed arm(Timer& timer, TimePoint due, const std::atomic<bool>& is_stopping);

  /// True if the timer was armed, and so will not fire.
  bool try_disarm(Timer& timer) noexcept;
  /// The same, and waits out a firing that is under way on another thread.
  bool disarm(Timer& timer) noexcept;

  std::size_t size() const noexcept;
  /// A hint for the owner, without the lock.
  TimePoint earliest() const noexcept { return earliest_.load(relaxed); }

  /// For the owner: fires some of the timers that are due at `now`.
  void attend(TimePoint now) noexcept;
  /// For an owner that is about to sleep. Gives when it must ask for a visit, if at all.
  TimePoint hand_over() noexcept;
  /// For the timer thread. Gives when to come again.
  TimePoint visit(TimePoint now) noexcept;

 private:
  bool remove_locked(Timer& timer) noexcept;
  unsigned fire_locked(TimePoint now) noexcept;

  mutable Lock lock_;
  bool is_attended_ = false;
  unsigned fired_by_owner_ = 0;  // Since the last visit.
  std::atomic<TimePoint> earliest_{TimePoint::max()};
  TimePoint visit_by_ = TimePoint::max();
  const Timer* firing_ = nullptr;  // One thread at a time fires, outside the lock.
  TimerHeap heap_;
};

}  // namespace bulkhead::detail
