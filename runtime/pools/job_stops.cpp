#include "runtime/pools/job_stops.hpp"

#include <algorithm>

#include "runtime/pools/job_life.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

/// The job cannot end while this runs, except inside this very call.
void cancel_job(void* job) noexcept { Ref<Job>::share(static_cast<Job*>(job))->cancel(); }

void on_deadline(Job& job) noexcept {
  PoolCore& pool = PoolCore::of(job);
  job.root.stop(Status::timed_out);
  const Verdict verdict{job.root.stop_reason()};
  if (const Phase waited = job.state.phase(); waited >= Phase::parked && waited <= Phase::claimed) {
    pool.shedder.note_overload();
  }
  if (withdraw_job(job, verdict)) return;
  // A job that is still being submitted sees the stop itself.
  const Phase phase = job.state.phase();
  if (phase < Phase::claimed || job.state.settle(Release::at_stop) == Release::at_end) return;
  if (phase == Phase::running) {
    job.extras->overrunning.store(true, relaxed);
    pool.overrunning.fetch_add(1, relaxed);
  }
  if (job.has_waiter() && !job.is_borrowed() && job.slot.claim()) {
    pool.ledger.count(verdict.status);
    job.publish(verdict.status, error_for(job, verdict));
  }
}

void on_delay_end(Job& job) noexcept {
  if (PoolCore::of(job).admission.end_delay(job)) start_without_permit(job);
}

void on_max_wait(Job& job) noexcept {
  job.extras->has_waited_too_long.store(true, seq_cst);
  withdraw_job(job, rejection(Refusal::max_wait));
}

}  // namespace

void arm_deadline_and_token(Job& job) {
  JobExtras* extras = job.extras;
  if (extras == nullptr) return;
  if (extras->deadline != TimePoint::max()) {
    Timers& timers = PoolCore::of(job).timers();
    if (extras->deadline <= timers.now()) return job.root.stop(Status::timed_out);
    extras->timers.arm<on_deadline>(timers, JobTimers::deadline, job, extras->deadline);
  }
  if (extras->stop_token) extras->stop_token->arm(cancel_job, &job);
}

void arm_delay_and_max_wait(Job& job) {
  const PoolCore& pool = PoolCore::of(job);
  Timers& timers = pool.timers();
  if (const Duration max_wait = pool.rules.max_wait();
      max_wait != Duration::never() && job.entry != Entry::fork) {
    JobExtras& extras = extras_of(job);
    const TimePoint since = std::max(timers.now(), extras.start_at);
    extras.timers.arm<on_max_wait>(timers, JobTimers::max_wait, job, max_wait.after(since));
  }
  if (has_delay(job)) {
    job.extras->timers.arm<on_delay_end>(timers, JobTimers::delay, job, job.extras->start_at);
  }
}

void disarm_stops(Job& job) noexcept {
  PoolCore& pool = PoolCore::of(job);
  JobExtras& extras = *job.extras;
  extras.timers.disarm();
  if (extras.stop_token) extras.stop_token->disarm();
  if (!extras.overrunning.load(relaxed)) return;  // Its timer, which sets that, has ended.
  extras.overrunning.store(false, relaxed);
  pool.overrunning.fetch_sub(1, relaxed);
}

bool withdraw_job(Job& job, Verdict verdict) noexcept {
  if (job.is_continuation() && job.extras->continuation->stop_following()) return true;
  if (!PoolCore::of(job).admission.take(job)) return false;
  discard_job(job, verdict);
  return true;
}

}  // namespace bulkhead::detail
