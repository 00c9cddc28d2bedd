// What forks need from the pools: one to run in, and somewhere to report a failure.

#include "bulkhead/join.hpp"
#include "bulkhead/when_all.hpp"
#include "runtime/pools/submission.hpp"

namespace bulkhead::detail {

void enter_parallel(const char* call, void (*body)(void*), void* argument) {
  const Job* job = current_job();
  if (job == nullptr) {
    throw UsageError(std::string(call) + " must be called inside a job: write runtime.run([&] { " +
                     call + "(...); })");
  }
  PoolCore* compute = job->pool->services().first_compute_pool;
  if (this_thread.serial || this_thread.role != Role::blocking || compute == nullptr) {
    return body(argument);
  }
  const Ref<Job> fork = make_job([=] { body(argument); });
  run_borrowed(*compute, *fork, nullptr, Entry::follow_on);
  // A fork is never refused: if the compute pool would not start it, it runs here.
  if (!fork->has_begun.load(relaxed)) return body(argument);
  fork->take<void>().value();
}

void report_unobserved(const std::exception_ptr& error) noexcept {
  const Scope& scope = *this_thread.scope;
  const Status thrown = status_of(error);
  const bool is_stop = thrown == Status::timed_out || thrown == Status::cancelled;
  const Job& job = *scope.job;
  if (is_stop && (scope.stop_reason() != Status::ok || job.pool->is_late(scope))) return;
  job.pool->services().report({job.pool->name(), job.name(), Status::failed, error}, scope.context);
}

}  // namespace bulkhead::detail
