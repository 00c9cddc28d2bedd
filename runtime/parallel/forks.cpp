// How forks that begin outside a compute pool get into one.

#include "bulkhead/join.hpp"
#include "bulkhead/when_all.hpp"
#include "runtime/pools/pool_core.hpp"
#include "runtime/pools/submission.hpp"

namespace bulkhead::detail {

void enter_parallel(const char* call, void (*body)(void*), void* argument) {
  const Job* job = current_job();
  if (job == nullptr) {
    throw UsageError(std::string(call) + " must be called inside a job: write runtime.run([&] { " +
                     call + "(...); })");
  }
  JobPool* compute = job->environment().services().first_compute_pool;
  if (this_thread.serial || this_thread.role != Role::blocking || compute == nullptr) {
    return body(argument);
  }
  bool has_begun = false;
  const Ref<Job> fork = make_job([&] {
    has_begun = true;
    body(argument);
  });
  submit_borrowed(static_cast<PoolCore&>(*compute), *fork, Entry::fork, nullptr);
  static_cast<void>(fork->block_for_outcome());
  // A fork is never refused: if the compute pool would not start it, it runs here.
  if (!has_begun) return body(argument);
  fork->take<void>().value();
}

}  // namespace bulkhead::detail
