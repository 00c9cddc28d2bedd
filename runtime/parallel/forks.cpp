// How forks that begin outside a compute pool get into one.

#include "bulkhead/detail/base/float_mode.hpp"
#include "bulkhead/join.hpp"
#include "runtime/pools/compute_pool.hpp"
#include "runtime/pools/submission.hpp"

namespace bulkhead::detail {

void enter_parallel(const char* call, void (*body)(void*), void* argument) {
  if (current_job() == nullptr) {
    throw UsageError(std::string(call) + " must be called inside a job: write runtime.run([&] { " +
                     call + "(...); }), or use CpuPool::enter");
  }
  ComputePool* compute = ComputePool::for_blocking_job();
  if (compute == nullptr) return body(argument);
  bool has_begun = false;
  const Ref<Job> fork = make_job([&, mode = FloatMode()] {
    has_begun = true;
    const InFloatMode in_callers(mode);
    body(argument);
  });
  submit_borrowed(*compute, *fork, Entry::fork, nullptr);
  static_cast<void>(fork->block_for_outcome());
  // A fork is never refused: if the compute pool would not start it, it runs here.
  if (!has_begun) return body(argument);
  fork->take<void>().value();
}

}  // namespace bulkhead::detail
