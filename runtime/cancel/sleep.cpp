#include "bulkhead/sleep.hpp"

#include <algorithm>

#include "runtime/services/environment.hpp"

namespace bulkhead::detail {

bool Sleep::enlist() {
  Timers& timers = scope->job->environment().timers();
  fire = [](Timer& timer) noexcept { static_cast<Sleep&>(timer).dispatch(); };
  const TimePoint now = timers.now();
  const TimePoint when = std::min(until_, length_.after(now));
  if (when > now) return timers.arm(*this, when);
  dispatch();  // Still a suspension, so that a loop of such sleeps lets other work run.
  return true;
}

bool Sleep::withdraw() noexcept { return Timers::try_disarm(*this); }

}  // namespace bulkhead::detail
