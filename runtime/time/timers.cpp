#include "runtime/time/timers.hpp"

#include <utility>

#include "runtime/base/futex.hpp"
#include "runtime/time/manual_clock_state.hpp"

namespace bulkhead::detail {
namespace {

thread_local const Timers* fired_by_this_thread = nullptr;

}  // namespace

Timers::Timers(Placer& placer, const ThreadPlan& where, std::shared_ptr<ManualClock> manual,
               std::function<void()> on_start)
    : manual_(std::move(manual)) {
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

bool Timers::arm(Timer& timer, TimePoint when) {
  const std::lock_guard locked(lock_);
  if (stopping_) return false;
  heap_.push(timer, when);
  // Most timers are disarmed long before they are due, and the thread never hears of them.
  if (when < wakes_at_) {
    wakes_at_ = TimePoint::min();
    changed_.notify_one();
  }
  return true;
}

bool Timers::try_disarm(Timer& timer) noexcept {
  const std::lock_guard locked(lock_);
  if (timer.position == Timer::unarmed) return false;
  heap_.remove(timer);
  return true;
}

bool Timers::disarm(Timer& timer) noexcept {
  std::unique_lock locked(lock_);
  if (timer.position != Timer::unarmed) {
    heap_.remove(timer);
    return true;
  }
  if (fired_by_this_thread != this) fired_.wait(locked, [&] { return firing_ != &timer; });
  return false;
}

std::size_t Timers::pending() const noexcept {
  const std::lock_guard locked(lock_);
  return heap_.size();
}

bool Timers::is_due() const noexcept {
  return !heap_.empty() && (stopping_ || heap_.earliest() <= now());
}

void Timers::run() noexcept {
  fired_by_this_thread = this;
  std::unique_lock locked(lock_);
  while (!stopping_ || !heap_.empty()) {
    if (is_due()) {
      Timer& timer = heap_.front();
      heap_.remove(timer);
      firing_ = &timer;
      locked.unlock();
      timer.fire(timer);
      locked.lock();
      firing_ = nullptr;
      fired_.notify_all();
    } else {
      fired_.notify_all();  // What `catch_up` waits for may have been disarmed instead.
      wakes_at_ = manual_ ? TimePoint::max() : heap_.earliest();
      steady_wait(changed_, locked, wakes_at_);
      wakes_at_ = TimePoint::min();
    }
  }
}

void Timers::catch_up() noexcept {
  std::unique_lock locked(lock_);
  changed_.notify_one();
  fired_.wait(locked, [&] { return firing_ == nullptr && !is_due(); });
}

void Timers::stop() noexcept {
  if (manual_) {
    const std::lock_guard locked(manual_->state_->lock);
    std::erase(manual_->state_->followers, this);
  }
  {
    const std::lock_guard locked(lock_);
    stopping_ = true;
    changed_.notify_one();
  }
  thread_.join();
}

}  // namespace bulkhead::detail
