#pragma once

#include <array>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "bulkhead/detail/base/shards.hpp"
#include "bulkhead/detail/time/timer.hpp"
#include "bulkhead/manual_clock.hpp"
#include "runtime/base/stopwatch_clock.hpp"
#include "runtime/threads/thread.hpp"
#include "runtime/time/timer_queue.hpp"

namespace bulkhead::detail {

/// A runtime's clock, its timers in a queue for each thread, and the timer thread, which sees to it
/// that they depend on no worker.
///
/// Under a manual clock all timers share one queue and only the timer thread fires them, so their
/// order is exact.
class Timers {
 public:
  Timers(Placer& placer, const ThreadPlan& where, std::shared_ptr<ManualClock> manual,
         std::function<void()> on_start);
  ~Timers() { stop(); }

  /// Not during `stop`.
  void move_to(Placer& placer, const ThreadPlan& where) noexcept {
    thread_.move_or_note(placer, where);
  }

  TimePoint now() const noexcept {
    return manual_ ? manual_->now() : std::chrono::steady_clock::now();
  }

  /// For measuring only: two stamps give a length, and one alone means nothing.
  std::chrono::nanoseconds stamp() const noexcept {
    return manual_ ? manual_->now().time_since_epoch() : StopwatchClock::now();
  }

  /// False if the timers have stopped. Throws bad_alloc, with the timer left unarmed.
  bool arm(Timer& timer, TimePoint due);

  /// True if the timer was armed, and so will not fire.
  static bool try_disarm(Timer& timer) noexcept {
    return timer.queue != nullptr && timer.queue->try_disarm(timer);
  }

  /// As `try_disarm`, and waits out a firing that is under way on another thread.
  static bool disarm(Timer& timer) noexcept {
    return timer.queue != nullptr && timer.queue->disarm(timer);
  }

  /// For a worker between two turns: fires some of its own timers, and says whether any was due.
  bool attend() noexcept {
    return queues_.own().earliest() != TimePoint::max() && !manual_ && attend_pending();
  }

  /// For a worker that is about to sleep: leaves its timers to the timer thread.
  void hand_over() noexcept;

  std::size_t pending() const noexcept;

  /// For a manual clock. Returns once no timer is due.
  void catch_up() noexcept;

  /// Fires what is left, early, and ends the thread.
  void stop() noexcept;

 private:
  bool attend_pending() noexcept;
  void ask_for_visit(unsigned shard, TimePoint by) noexcept;
  void run() noexcept;

  std::shared_ptr<ManualClock> manual_;
  std::atomic<bool> is_stopping_{false};
  Shards<TimerQueue> queues_;

  std::mutex lock_;
  std::array<TimePoint, shard_count> visits_;  // When each queue is due for one.
  TimePoint wakes_at_ = TimePoint::min();      // When the thread will look again, unprompted.
  std::condition_variable changed_;
  std::condition_variable resting_;
  Thread thread_;
};

}  // namespace bulkhead::detail
