#include "bulkhead/sleep.hpp"

#include <algorithm>

#include "runtime/services/environment.hpp"

namespace bulkhead::detail {

bool Sleep::enlist() {
  Timers& timers = scope->job->environment().timers();
  fire = [](Timer& timer) noexcept { static_cast<Sleep&>(timer).dispatch(); };
  const TimePoint now = timers.now();
  using std::chrono::nanoseconds;
  const TimePoint when =
      end_ < 0 ? TimePoint(nanoseconds(~end_)) : Duration(nanoseconds(end_)).after(now);
  if (when > now) return timers.arm(*this, when);
  dispatch();  // Still a suspension, so that a loop of such sleeps lets other work run.
  return true;
}

bool Sleep::withdraw() noexcept { return Timers::try_disarm(*this); }

}  // namespace bulkhead::detail
