#include "bulkhead/detail/cancel/timed_scope.hpp"

#include <algorithm>

#include "runtime/services/environment.hpp"

namespace bulkhead::detail {

TimedScope::TimedScope(const Limit& limit) {
  BULKHEAD_ASSERT(scope_.job != nullptr);
  Timers& timers = scope_.job->environment().timers();
  if (limit.shielded && !scope_.job->refusal()) scope_.shield();
  const TimePoint now = timers.now();
  const TimePoint deadline = std::min(limit.deadline, limit.timeout.after(now));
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
  if (!limit.shielded) return;
  marker_.describe = [](const StopListener& self) {
    return WaitInfo{"shielded work", nullptr, static_cast<const Marker&>(self).shielded};
  };
  marker_.shielded = &scope_;
  const Locked locked(scope_.tree->lock);
  scope_.job->unstoppable.push_back(marker_);
}

TimedScope::~TimedScope() {
  if (marker_.shielded != nullptr) {
    const Locked locked(scope_.tree->lock);
    scope_.job->unstoppable.remove(marker_);
  }
  if (fire != nullptr) scope_.job->environment().timers().disarm(*this);
}

}  // namespace bulkhead::detail
