// How forks that begin outside a compute pool get into one.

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
  auto* compute = reinterpret_cast<PoolCore*>(job->pool->services().first_compute_pool);
  if (this_thread.serial || this_thread.role != Role::blocking || compute == nullptr) {
    return body(argument);
  }
  const Ref<Job> fork = make_job([=] { body(argument); });
  run_borrowed(*compute, *fork, nullptr, Entry::follow_on);
  // A fork is never refused: if the compute pool would not start it, it runs here.
  if (!fork->has_begun.load(relaxed)) return body(argument);
  fork->take<void>().value();
}

}  // namespace bulkhead::detail
