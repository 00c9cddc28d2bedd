#include "runtime/jobs/job_pool.hpp"

namespace bulkhead::detail {
namespace {

constinit thread_local RunnableFifo put_off_callbacks;
constinit thread_local bool is_draining_callbacks = false;

void drain_callbacks() noexcept {
  is_draining_callbacks = true;
  while (Runnable* callback = put_off_callbacks.pop_front()) callback->run(*callback);
  is_draining_callbacks = false;
}

}  // namespace

void DropPool::operator()(JobPool* pool) const noexcept {
  if (pool->shares_.leave()) delete pool;
}

JobPool::InPlacePause::InPlacePause() noexcept : was_draining_(is_draining_callbacks) {
  drain_callbacks();
}

JobPool::InPlacePause::~InPlacePause() { is_draining_callbacks = was_draining_; }

Job* JobPool::enclosing_job() const noexcept {
  Job* job = current_job();
  while (job != nullptr && job->pool != this) job = job->borrower();
  return job;
}

void JobPool::schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept {
  for (Runnable* runnable : batch) {
    if (this_thread.role == Role::service) {
      environment_.callbacks.post(*runnable);
    } else {
      put_off_callbacks.push_back(*runnable);
    }
  }
  // A callback may free this pool, so no member is used from here on.
  if (!is_draining_callbacks) drain_callbacks();
}

}  // namespace bulkhead::detail
