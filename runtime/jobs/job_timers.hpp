#pragma once

#include <array>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/time/timer.hpp"
#include "runtime/time/timers.hpp"

namespace bulkhead::detail {

class Job;

/// The timers of one job. Each is armed once at most, and none fires after `disarm` has returned,
/// so a handler may use the job without holding a count of it.
class JobTimers {
 public:
  enum Kind : unsigned char { deadline, delay, max_wait };

  /// `Handler` runs as `Timer::fire` does. Throws bad_alloc, with this timer left unarmed.
  template <void (*Handler)(Job&) noexcept>
  void arm(Timers& timers, Kind kind, Job& job, TimePoint when) {
    JobTimer& timer = timers_[kind];
    BULKHEAD_ASSERT(timer.queue == nullptr);
    timer.job = &job;
    timer.fire = [](Timer& self) noexcept { Handler(*static_cast<JobTimer&>(self).job); };
    timers.arm(timer, when);
  }

  void disarm() noexcept {
    for (JobTimer& timer : timers_) Timers::disarm(timer);
  }

 private:
  struct JobTimer : Timer {
    Job* job;
  };

  std::array<JobTimer, 3> timers_;
};

}  // namespace bulkhead::detail
