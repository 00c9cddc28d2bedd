#include "runtime/jobs/job_pool.hpp"

#include <utility>

namespace bulkhead::detail {

Job* JobPool::enclosing_job() const noexcept {
  Job* job = current_job();
  while (job != nullptr && job->pool != this) job = job->borrower();
  return job;
}

void JobPool::schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept {
  thread_local RunnableFifo pending;
  thread_local bool draining = false;
  for (Runnable* runnable : batch) {
    if (this_thread.role == Role::service) {
      environment_.callbacks.post(*runnable);
    } else {
      pending.push_back(*runnable);
    }
  }
  // A callback may free this pool, so no member is used from here on.
  if (std::exchange(draining, true)) return;
  while (Runnable* runnable = pending.pop_front()) runnable->run(*runnable);
  draining = false;
}

}  // namespace bulkhead::detail
