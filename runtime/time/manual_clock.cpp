#include "bulkhead/manual_clock.hpp"

#include <thread>

#include "runtime/time/manual_clock_state.hpp"
#include "runtime/time/timers.hpp"

namespace bulkhead {

ManualClock::ManualClock() : state_(std::make_unique<State>()) {}
ManualClock::~ManualClock() = default;

TimePoint ManualClock::now() const noexcept { return state_->now.load(); }

void ManualClock::advance(Duration step) {
  const std::lock_guard locked(state_->lock);
  state_->now.store(step.after(now()));
  for (detail::Timers* timers : state_->followers) timers->catch_up();
}

std::size_t ManualClock::pending_timers() const {
  const std::lock_guard locked(state_->lock);
  std::size_t count = 0;
  for (const detail::Timers* timers : state_->followers) count += timers->pending();
  return count;
}

void ManualClock::wait_for_timers(std::size_t count) const {
  while (pending_timers() < count) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

}  // namespace bulkhead
