#pragma once

// A dump walks a long queue in steps, and lets go of its lock in between.

#include <chrono>
#include <cstddef>
#include <thread>

#include "runtime/base/futex.hpp"
#include "runtime/pools/job_queue.hpp"

namespace bulkhead::detail {

inline constexpr std::size_t jobs_per_step = 256;

/// The locks are not fair, so a walker that went on at once would keep their waiters out.
inline void pause_between_steps() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

/// Visits the jobs of `list` under `lock`. A job must leave the phase `listed` under that lock when
/// it leaves the list. One may be visited twice. `length`, about that of the list, ends a walk that
/// new jobs would keep going.
inline void walk_stepwise(Lock& lock, const JobList& list, Phase listed, std::size_t length,
                          const std::function<void(Job&)>& visit) {
  Ref<Job> last;
  for (std::size_t step = 0; step <= 2 * length / jobs_per_step; ++step) {
    if (step != 0) pause_between_steps();
    const Ref<Job> earlier = std::move(last);  // Its end may run users' code, so not under `lock`.
    const Locked locked(lock);
    Job* job = earlier && earlier->state.is(listed) ? list.after(*earlier.get()) : list.front();
    for (std::size_t visits = 1; job != nullptr; job = list.after(*job)) {
      visit(*job);
      if (visits++ == jobs_per_step) break;
    }
    if (job == nullptr) return;
    last = Ref<Job>::share(job);
  }
}

}  // namespace bulkhead::detail
