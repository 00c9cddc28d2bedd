// Continuations: jobs that are submitted when the future before them is ready.

#include "bulkhead/future.hpp"
#include "bulkhead/pool.hpp"
#include "runtime/jobs/in_place.hpp"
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
  if (!before->ready()) {
    // The step was stopped, and `submit` will end it. A cancel has reached its inputs already.
    if (job.root.stop_reason() == Status::timed_out) before->cancel();
  } else if (before->status != Status::ok) {
    step.status = before->status;
    try {
      step.origin = before->origin();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it passes on without a name
    }
    if (step.needs_success) {
      // The failure passes on without a turn in the pool, which may be the very thing that hangs.
      before->observed = true;
      step.passed_on.store(true, release);
      return job.pool->skip(job, step.status, std::move(before->error));
    }
    step.error = before->error;
  }
  before = {};
  const auto pool = job.pool_owner;
  static_cast<void>(pool->submit(job, step.entry));
}

}  // namespace

bool stop_following(Job& job) noexcept {
  StepLink& step = *job.extras->step;
  {
    const Locked locked(job.tree.lock);
    if (!step.before || !step.before->slot.detach(step)) return false;
  }
  step.dispatch();
  return true;
}

Ref<Completion> chain(Completion& before, Ref<Job> job, Step when, Pool* pool,
                      const JobOptions& options) {
  PoolCore* target = pool != nullptr ? &Access::core(*pool) : before.pool;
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
  target->arm_stops(*job);
  job.leak();
  bool follows = false;
  {
    // Under this lock, so that a stop is either seen here or finds the step attached.
    const Locked locked(future->tree.lock);
    follows = future->root.stop_reason() == Status::ok &&
              before.slot.attach(step) == CompletionSlot<Callback>::Attach::attached;
  }
  if (follows) return future;
  if (!before.ready()) before.cancel();
  step.dispatch();
  return future;
}

}  // namespace bulkhead::detail
