#include "runtime/time/timer_queue.hpp"

#include <utility>

namespace bulkhead::detail {
namespace {

constinit thread_local const Timer* fired_by_this_thread = nullptr;

/// An owner that is behind, but fires this many in a tick, would only be slowed by help.
constexpr unsigned brisk_firings = 256;

}  // namespace

TimerQueue::Armed TimerQueue::arm(Timer& timer, TimePoint due,
                                  const std::atomic<bool>& is_stopping) {
  const Locked locked(lock_);
  if (is_stopping.load(seq_cst)) return Armed::no;  // Pairs with the store in `Timers::stop`.
  heap_.push(timer, due);
  timer.queue = this;
  earliest_.store(heap_.earliest(), relaxed);
  // Most timers are disarmed long before they are due, and the timer thread never hears of them.
  if (is_attended_ || visit_by_ <= due) return Armed::yes;
  visit_by_ = due;
  return Armed::needs_visit;
}

bool TimerQueue::remove_locked(Timer& timer) noexcept {
  if (!TimerHeap::holds(timer)) return false;
  heap_.remove(timer);
  earliest_.store(heap_.earliest(), relaxed);
  return true;
}

bool TimerQueue::try_disarm(Timer& timer) noexcept {
  const Locked locked(lock_);
  return remove_locked(timer);
}

bool TimerQueue::disarm(Timer& timer) noexcept {
  for (unsigned tries = 0;; NativeSync::back_off(tries++)) {
    const Locked locked(lock_);
    if (remove_locked(timer)) return true;
    if (firing_ != &timer || fired_by_this_thread == &timer) return false;
  }
}

std::size_t TimerQueue::size() const noexcept {
  const Locked locked(lock_);
  return heap_.size();
}

/// Gives how many it fired. A handler may take locks whose holders disarm timers.
unsigned TimerQueue::fire_locked(TimePoint now) noexcept {
  unsigned fired = 0;
  for (; fired < batch && firing_ == nullptr && !heap_.empty() && heap_.earliest() <= now;
       ++fired) {
    Timer& timer = heap_.front();
    if (timer.later != nullptr) prefetch(timer.later->later, sizeof(Timer));
    remove_locked(timer);
    firing_ = fired_by_this_thread = &timer;
    lock_.unlock();
    timer.fire(timer);
    lock_.lock();
    firing_ = fired_by_this_thread = nullptr;
  }
  return fired;
}

void TimerQueue::attend(TimePoint now) noexcept {
  const Locked locked(lock_);
  const unsigned fired = fire_locked(now);
  fired_by_owner_ += fired;
}

TimePoint TimerQueue::hand_over() noexcept {
  const Locked locked(lock_);
  is_attended_ = false;
  fired_by_owner_ = 0;
  if (visit_by_ <= heap_.earliest()) return TimePoint::max();
  return visit_by_ = heap_.earliest();
}

TimePoint TimerQueue::visit(TimePoint now) noexcept {
  const Locked locked(lock_);
  const unsigned by_owner = std::exchange(fired_by_owner_, 0);
  const bool keeps_up =
      by_owner >= brisk_firings || (by_owner != 0 && now - tick < heap_.earliest());
  is_attended_ = keeps_up || firing_ != nullptr;
  if (is_attended_) return visit_by_ = Duration(tick).after(now);
  fire_locked(now);
  return visit_by_ = heap_.earliest();
}

}  // namespace bulkhead::detail
