#pragma once

// A dump walks a long queue in steps, and lets go of its lock in between.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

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
  const std::size_t most_steps = 2 * length / jobs_per_step + 1;
  // Where each step ended. The end of a job may run users' code, so none is dropped under `lock`.
  std::vector<Ref<Job>> marks;
  marks.reserve(most_steps);
  const auto is_listed = [&](const Ref<Job>& mark) { return mark->state.is(listed); };
  while (marks.size() < most_steps) {
    if (!marks.empty()) pause_between_steps();
    const Locked locked(lock);
    const auto mark = std::find_if(marks.rbegin(), marks.rend(), is_listed);
    Job* job = mark != marks.rend() ? list.after(*mark->get()) : list.front();
    for (std::size_t visits = 1; job != nullptr; job = list.after(*job)) {
      visit(*job);
      if (visits++ == jobs_per_step) break;
    }
    if (job == nullptr) return;
    marks.push_back(Ref<Job>::share(job));
  }
}

}  // namespace bulkhead::detail
