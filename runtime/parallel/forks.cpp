// The slow ways to fork: from outside a compute pool, and under a profile.

#include "bulkhead/detail/base/float_mode.hpp"
#include "bulkhead/join.hpp"
#include "runtime/pools/compute_pool.hpp"
#include "runtime/pools/submission.hpp"

namespace bulkhead::detail {

void run_where_forks_work(const char* call, CallRef body) {
  if (current_job() == nullptr) {
    throw UsageError(std::string(call) + " must be called inside a job: write runtime.run([&] { " +
                     call + "(...); }), or use CpuPool::enter");
  }
  ComputePool* compute = ComputePool::for_blocking_job();
  if (compute == nullptr) return body();
  bool has_begun = false;
  const Ref<Job> fork = make_job([&, mode = FloatMode()] {
    has_begun = true;
    const InFloatMode in_callers(mode);
    body();
  });
  submit_borrowed(*compute, *fork, Entry::fork, nullptr);
  static_cast<void>(fork->block_for_outcome());
  // A fork is never refused: if the compute pool would not start it, it runs here.
  if (!has_begun) return body();
  fork->take<void>().value();
}

void fork_and_join_slowly(CallRef left, CallRef right) {
  const auto run_both = [&] {
    this_thread.set_queues(this_thread.queues);  // A profile may have ended in a nested turn.
    const ProfileWait for_both;
    profile_point(AtPoint::fork, &right);
    auto first = [&] {
      const ProfileArrival at_end(&for_both);
      left();
    };
    auto second = [&] {
      profile_point(AtPoint::begin, &right);
      const ProfileArrival at_end(&for_both);
      right();
    };
    static_cast<void>(fork_and_join(this_thread.queues, first, second));
  };
  this_thread.queues != nullptr ? run_both() : run_where_forks_work("join", CallRef(run_both));
}

}  // namespace bulkhead::detail
