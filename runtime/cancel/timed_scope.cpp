#include "bulkhead/detail/cancel/timed_scope.hpp"

#include <algorithm>

#include "runtime/services/environment.hpp"

namespace bulkhead::detail {

TimedScope::TimedScope(Duration timeout, TimePoint until, Shielded shielded) {
  BULKHEAD_ASSERT(scope_.job != nullptr);
  Timers& timers = scope_.job->environment().timers();
  if (shielded == Shielded::yes && !scope_.job->refusal()) scope_.shield();
  const TimePoint now = timers.now();
  const TimePoint deadline = std::min(until, timeout.after(now));
  if (deadline < scope_.deadline) {
    scope_.deadline = deadline;
    if (deadline <= now) {
      scope_.stop(Status::timed_out);
    } else {
      fire = [](Timer& timer) noexcept {
        static_cast<TimedScope&>(timer).scope_.stop(Status::timed_out);
      };
      timers.arm(*this, deadline);
    }
  }
  if (shielded == Shielded::no) return;
  marker_.describe = &describe_shield;
  marker_.waiter = nullptr;
  marker_.shielded = &scope_;
  scope_.job->unstoppable.add(marker_);
}

WaitInfo TimedScope::describe_shield(const StopListener& marker) {
  return {.text = "shielded work", .scope = static_cast<const Marker&>(marker).shielded};
}

TimedScope::~TimedScope() {
  if (marker_.shielded != nullptr) ListenerList::remove(marker_);
  Timers::disarm(*this);
}

}  // namespace bulkhead::detail
