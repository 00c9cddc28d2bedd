#include "runtime/time/timers.hpp"

#include <algorithm>
#include <utility>

#include "bulkhead/detail/threads/thread_state.hpp"
#include "runtime/base/futex.hpp"
#include "runtime/time/manual_clock_state.hpp"

namespace bulkhead::detail {

Timers::Timers(Placer& placer, const ThreadPlan& where, std::shared_ptr<ManualClock> manual,
               std::function<void()> on_start)
    : manual_(std::move(manual)) {
  visits_.fill(TimePoint::max());
  const ThreadSpec spec{.pool = "bh-timer", .where = where, .nice = {}, .runs_user_code = false};
  std::unique_lock<std::mutex> following;
  if (manual_) {
    following = std::unique_lock(manual_->state_->lock);
    manual_->state_->followers.reserve(manual_->state_->followers.size() + 1);
  }
  thread_ = Thread(placer, spec, [this, on_start = std::move(on_start)] {
    on_start();
    run();
  });
  if (manual_) manual_->state_->followers.push_back(this);
}

bool Timers::arm(Timer& timer, TimePoint due) {
  const unsigned shard = manual_ ? 0 : own_shard();
  const TimerQueue::Armed armed = queues_[shard].arm(timer, due, is_stopping_);
  if (armed == TimerQueue::Armed::needs_visit) ask_for_visit(shard, due);
  return armed != TimerQueue::Armed::no;
}

void Timers::ask_for_visit(unsigned shard, TimePoint by) noexcept {
  const std::lock_guard locked(lock_);
  visits_[shard] = std::min(visits_[shard], by);
  if (by < wakes_at_) {
    wakes_at_ = TimePoint::min();
    changed_.notify_one();
  }
}

bool Timers::attend_pending() noexcept {
  TimerQueue& own = queues_.own();
  const TimePoint time = now();
  if (time < own.earliest()) return false;
  // As on the timer thread, handlers must leave user code to a callback thread.
  const Role role = std::exchange(this_thread.role, Role::service);
  own.attend(time);
  this_thread.role = role;
  return true;
}

void Timers::hand_over() noexcept {
  const TimePoint by = queues_.own().hand_over();
  if (by != TimePoint::max()) ask_for_visit(own_shard(), by);
}

std::size_t Timers::pending() const noexcept {
  std::size_t count = 0;
  for (const TimerQueue& queue : queues_.in_use()) count += queue.size();
  return count;
}

void Timers::run() noexcept {
  std::unique_lock locked(lock_);
  while (!is_stopping_.load(relaxed)) {
    const TimePoint earliest = *std::ranges::min_element(std::span(visits_).first(shards_in_use()));
    const TimePoint time = now();
    if (time < earliest || earliest == TimePoint::max()) {
      wakes_at_ = earliest;
      resting_.notify_all();
      steady_wait(changed_, locked, manual_ ? TimePoint::max() : earliest);
      wakes_at_ = TimePoint::min();
      continue;
    }
    for (unsigned shard = 0; shard < shards_in_use(); ++shard) {
      if (time < visits_[shard]) continue;
      visits_[shard] = TimePoint::max();
      locked.unlock();
      const TimePoint next = queues_[shard].visit(now());
      locked.lock();
      visits_[shard] = std::min(visits_[shard], next);
    }
  }
  locked.unlock();
  for (TimerQueue& queue : queues_.in_use()) {
    while (queue.size() != 0) queue.visit(TimePoint::max());
  }
}

void Timers::catch_up() noexcept {
  ask_for_visit(0, TimePoint::min());
  std::unique_lock locked(lock_);
  resting_.wait(locked, [&] { return wakes_at_ != TimePoint::min(); });
}

void Timers::stop() noexcept {
  if (manual_) {
    const std::lock_guard locked(manual_->state_->lock);
    std::erase(manual_->state_->followers, this);
  }
  {
    const std::lock_guard locked(lock_);
    is_stopping_.store(true, seq_cst);  // Pairs with the load in `TimerQueue::arm`.
    changed_.notify_one();
  }
  thread_.join();
}

}  // namespace bulkhead::detail
