#include "runtime/jobs/continuation.hpp"

#include "bulkhead/future.hpp"
#include "runtime/cancel/error_chains.hpp"
#include "runtime/jobs/default_pool.hpp"
#include "runtime/jobs/job_extras.hpp"

namespace bulkhead::detail {
namespace {

void submit_continuation(Runnable& runnable) noexcept {
  auto& self = static_cast<Continuation&>(runnable);
  Job& job = *self.job;
  const PoolShare pool = job.pool->share();
  Ref<Completion> before;
  {
    const Locked locked(job.lock);
    before = std::move(self.before);
  }
  if (!before->ready()) {
    // The job was stopped, and `submit` will end it. A cancel has reached its inputs already.
    if (job.root.stop_reason() == Status::timed_out) before->cancel();
  } else if (before->status != Status::ok) {
    self.status = before->status;
    try {
      self.origin = before->origin();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it passes on without a name
    }
    if (self.needs_success) {
      // The failure passes on without a turn in the pool, which may be the very thing that hangs.
      before->observed = true;
      if (Job* failed = before->as_job()) ErrorChains::pass_on(*failed, job);
      self.passed_on.store(true, release);
      return pool->skip(job, self.status, std::move(before->error));
    }
    self.error = before->error;
  }
  before = {};
  static_cast<void>(pool->submit(job));
}

}  // namespace

bool Continuation::stop_following() noexcept {
  {
    const Locked locked(job->lock);
    if (!before || !before->slot.detach(*this)) return false;
  }
  job->pool->in_place().schedule(*this);
  return true;
}

Ref<Completion> chain(Completion& before, Ref<Job> job, RunsOn when, JobPool* pool,
                      const JobOptions& options) {
  if (pool == nullptr) pool = before.pool;
  const PoolShare fallback = pool == nullptr ? default_pool() : nullptr;
  if (fallback) pool = fallback.get();
  if (pool == nullptr) throw UsageError("this future has no pool, and no Runtime is running");

  const bool stays = (pool == before.pool || fallback) && !options.when_full;
  pool->prepare(*job, stays ? Entry::continuation : Entry::crossing, &options);
  if (!job->context) {
    job->context = before.context;
    job->root.context = job->context.get();
  }
  Continuation& link = *(job->extras->continuation = std::make_unique<Continuation>());
  link.run = &submit_continuation;
  link.job = job.get();
  link.before = Ref<Completion>::share(&before);
  link.needs_success = when == RunsOn::success;
  link.follows_early_end = before.depends_on_early_end();

  Ref<Job> future = give_future(*job);
  pool->arm_stops(*job);
  job.leak();
  {
    // Under this lock, so that a stop is either seen here or finds the job attached.
    const Locked locked(future->lock);
    if (future->root.stop_reason() == Status::ok && before.observe(link)) return future;
  }
  if (!before.ready()) before.cancel();
  pool->in_place().schedule(link);
  return future;
}

}  // namespace bulkhead::detail
