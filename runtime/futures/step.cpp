// Continuations: jobs that are submitted when the future before them is ready.

#include "bulkhead/future.hpp"
#include "bulkhead/pool.hpp"
#include "runtime/futures/in_place.hpp"
#include "runtime/pools/submission.hpp"

namespace bulkhead::detail {
namespace {

void on_ready(Runnable& runnable) noexcept {
  auto& step = static_cast<StepLink&>(runnable);
  Job& job = *step.job;
  Ref<Completion> before;
  {
    const Locked locked(job.tree.lock);
    before = std::move(step.before);
  }
  if (before->status != Status::ok) {
    step.status = before->status;
    step.origin = before->origin();
    if (step.needs_success) {
      // The failure passes on without a turn in the pool, which may be the very thing that hangs.
      before->observed = true;
      step.passed_on.store(true, relaxed);
      return job.pool->skip(job, step.status, std::move(before->error));
    }
    step.error = before->error;
  }
  before = {};
  const auto pool = job.pool_owner;
  static_cast<void>(pool->submit(job, step.entry));
}

}  // namespace

Ref<Completion> chain(Completion& before, Ref<Job> job, Step when, Pool* pool,
                      const JobOptions& options) {
  PoolCore* target = pool != nullptr ? &pool->core() : before.pool;
  if (target == nullptr) throw UsageError("this future has no pool: write then(pool, function)");
  target->prepare(*job, &options);
  if (!job->context) {
    job->context = before.context;
    job->root.context = job->context.get();
  }
  StepLink& step = *(job->extras->step = std::make_unique<StepLink>());
  job->is_step = true;
  step.run = &on_ready;
  step.home = in_place();
  step.job = job.get();
  step.before = Ref<Completion>::share(&before);
  step.needs_success = when == Step::on_success;
  step.entry = target == before.pool && !options.when_full ? Entry::follow_on : Entry::step;

  Ref<Job> future = give_future(*job);
  job.leak();
  if (before.slot.attach(step) != CompletionSlot<Callback>::Attach::attached) step.dispatch();
  return future;
}

}  // namespace bulkhead::detail
