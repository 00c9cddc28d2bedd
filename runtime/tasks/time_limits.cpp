// Sleeps, and scopes with deadlines.

#include <algorithm>

#include "bulkhead/sleep.hpp"
#include "bulkhead/timeout.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

Timers& timers_of(const Scope& scope) noexcept { return scope.job->pool->services().timers; }

}  // namespace

bool Sleep::enlist() {
  Timers& timers = timers_of(*scope);
  fire = [](Timer& timer) noexcept { static_cast<Sleep&>(timer).dispatch(); };
  const TimePoint now = timers.now();
  const TimePoint when = std::min(until_, length_.after(now));
  if (when > now) return timers.arm(*this, when);
  dispatch();  // Still a suspension, so that a loop of such sleeps lets other work run.
  return true;
}

bool Sleep::withdraw() noexcept { return timers_of(*scope).try_disarm(*this); }

TimedScope::TimedScope(const Limit& limit) {
  Timers& timers = timers_of(scope_);
  Scope& outer = *scope_.parent();
  if (limit.shielded) scope_.shield();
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
  marker_.on_stop = [](StopListener&, Status) noexcept {};
  marker_.describe = [](const StopListener&) { return std::string("shielded work"); };
  if (outer.listen(marker_) == Status::ok) marked_ = &outer;
}

TimedScope::~TimedScope() {
  if (marked_ != nullptr) marked_->unlisten(marker_);
  if (fire != nullptr) timers_of(scope_).disarm(*this);
}

}  // namespace bulkhead::detail
