#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "bulkhead/detail/time/timer.hpp"
#include "bulkhead/manual_clock.hpp"
#include "runtime/base/stopwatch_clock.hpp"
#include "runtime/threads/thread.hpp"
#include "runtime/time/timer_heap.hpp"

namespace bulkhead::detail {

/// A runtime's clock, and the thread that fires its timers. It depends on no worker.
class Timers {
 public:
  Timers(Placer& placer, const ThreadPlan& where, std::shared_ptr<ManualClock> manual,
         std::function<void()> on_start);
  ~Timers() { stop(); }

  TimePoint now() const noexcept {
    return manual_ ? manual_->now() : std::chrono::steady_clock::now();
  }

  /// For measuring only: two stamps give a length, and one alone means nothing.
  std::chrono::nanoseconds stamp() const noexcept {
    return manual_ ? manual_->now().time_since_epoch() : StopwatchClock::now();
  }

  /// False if the timers have stopped. Throws bad_alloc, with the timer left unarmed.
  bool arm(Timer& timer, TimePoint when);

  /// True if the timer was armed, and so will not fire.
  bool try_disarm(Timer& timer) noexcept;

  /// As `try_disarm`, and waits out a firing that is under way on another thread.
  bool disarm(Timer& timer) noexcept;

  std::size_t pending() const noexcept;

  /// Returns once no timer is due.
  void catch_up() noexcept;

  /// Fires what is left, early, and ends the thread.
  void stop() noexcept;

 private:
  void run() noexcept;
  bool is_due() const noexcept;

  std::shared_ptr<ManualClock> manual_;
  mutable std::mutex lock_;
  TimerHeap heap_;
  const Timer* firing_ = nullptr;
  TimePoint wakes_at_ = TimePoint::min();  // When the thread will look again, unprompted.
  bool stopping_ = false;
  std::condition_variable changed_;
  std::condition_variable fired_;
  Thread thread_;
};

}  // namespace bulkhead::detail
