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
  if (limit.shielded) scope_.shield();
  const TimePoint now = timers.now();
  const TimePoint deadline = std::min(limit.deadline, limit.timeout.after(now));
  if (deadline >= scope_.deadline) return;
  scope_.deadline = deadline;
  if (deadline <= now) {
    scope_.stop(Status::timed_out);
    return;
  }
  fire = [](Timer& timer) noexcept {
    static_cast<TimedScope&>(timer).scope_.stop(Status::timed_out);
  };
  timers.arm(*this, deadline);
}

TimedScope::~TimedScope() {
  if (fire != nullptr) timers_of(scope_).disarm(*this);
}

}  // namespace bulkhead::detail
