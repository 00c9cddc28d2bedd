// The timers and stops of a job, and how they take it out of its queue.

#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

constexpr const char* waited_too_long = "the job waited longer than max_wait";

Job& job_of(Timer& timer) noexcept { return *static_cast<JobTimer&>(timer).job; }

void arm_timer(Job& job, JobTimer& timer, void (*fire)(Timer&) noexcept, TimePoint when) {
  timer.job = &job;
  timer.fire = fire;
  job.pool->services().timers.arm(timer, when);
}

/// The job cannot end while this runs, except inside this very call.
void cancel_job(void* job) noexcept { Ref<Job>::share(static_cast<Job*>(job))->cancel(); }

}  // namespace

void PoolCore::arm_stops(Job& job) {
  JobExtras* extras = job.extras;
  if (extras == nullptr) return;
  if (extras->deadline != TimePoint::max()) {
    if (extras->deadline <= services().timers.now()) return job.root.stop(Status::timed_out);
    arm_timer(job, extras->deadline_timer, on_deadline, extras->deadline);
  }
  if (extras->stop_token) extras->stop_token->arm(cancel_job, &job);
}

void PoolCore::arm_max_wait(Job& job) {
  const Duration max_wait = max_wait_.load(relaxed);
  if (max_wait == Duration::never()) return;
  JobExtras& extras = extras_of(job);
  const TimePoint since = std::max(services().timers.now(), extras.start_at);
  arm_timer(job, extras.shed_timer, on_max_wait, max_wait.after(since));
}

/// For a job that holds a waiting place.
void PoolCore::delay_locked(Job& job) noexcept {
  try {
    arm_timer(job, job.extras->delay_timer, on_delay, job.extras->start_at);
    job.phase.store(Phase::delayed, seq_cst);
    delayed_.push_back(job);
    delayed_count_.fetch_add(1, relaxed);
  } catch (const std::bad_alloc&) {
    // It must not run early: `verdict` turns it away when its turn comes.
    job.extras->shed_for.store("there is no memory for its timer");
    enqueue_locked(job);
  }
}

void PoolCore::disarm(Job& job) noexcept {
  JobExtras& extras = *job.extras;
  for (JobTimer* timer : {&extras.deadline_timer, &extras.delay_timer, &extras.shed_timer}) {
    if (timer->job != nullptr) services().timers.disarm(*timer);
  }
  if (extras.stop_token) extras.stop_token->disarm();
  if (extras.overrunning.exchange(false, relaxed)) overrunning_.fetch_sub(1, relaxed);
  if (extras.step) extras.step->error = nullptr;
}

/// Why a job that has not begun should not.
Status PoolCore::verdict(const Job& job, const char*& why) const noexcept {
  if (const Status stop = job.root.stop_reason(); stop != Status::ok) return stop;
  if (job.extras == nullptr) return Status::ok;
  if (job.extras->daemon && state() != State::running) return Status::cancelled;
  const char* shed_for = job.extras->shed_for.load(seq_cst);
  if (shed_for == nullptr) return Status::ok;
  why = shed_for;
  return Status::rejected;
}

/// Takes the job out of whichever queue it waits in, and frees its waiting place.
bool PoolCore::take_waiting(Job& job) noexcept {
  Phase phase = job.phase.load(seq_cst);
  if (phase == Phase::parked || phase == Phase::delayed) {
    const Locked locked(lock_);
    phase = job.phase.load(relaxed);
    if (phase == Phase::parked) {
      parked_.remove(job);
      parked_count_.fetch_sub(1, relaxed);
    } else if (phase == Phase::delayed) {
      delayed_.remove(job);
      delayed_count_.fetch_sub(1, relaxed);
    }
    if (phase == Phase::parked || phase == Phase::delayed) job.phase.store(Phase::started, seq_cst);
  }
  if (phase == Phase::parked) return true;
  if (phase != Phase::delayed && (phase != Phase::queued || !take_back(job))) return false;
  leave_waiting();
  return true;
}

// The stopper sets its flag and then reads the phase; `submit` sets the phase and then reads the
// flags. All four are sequentially consistent, so one of the two finds the job.
bool PoolCore::withdraw(Job& job, Status status, const char* why) noexcept {
  if (job.is_step && stop_following(job)) return true;
  if (!take_waiting(job)) return false;
  discard(job, status, why);
  return true;
}

void PoolCore::on_deadline(Timer& timer) noexcept {
  // `disarm` waits for a firing timer, so the job is alive throughout.
  Job& job = job_of(timer);
  PoolCore& pool = *job.pool;
  job.root.stop(Status::timed_out);
  const Status reason = job.root.stop_reason();
  if (pool.withdraw(job, reason) || job.phase.load(seq_cst) != Phase::started) return;
  if (job.settle(Release::at_stop) == Release::at_end) return;
  if (job.has_begun.load(relaxed)) {
    job.extras->overrunning.store(true, relaxed);
    pool.overrunning_.fetch_add(1, relaxed);
  }
  if (job.has_future && job.slot.claim()) {
    pool.ledger.count(reason);
    job.publish(reason, pool.error_for(job, reason, nullptr));
  }
}

void PoolCore::on_delay(Timer& timer) noexcept {
  Job& job = job_of(timer);
  PoolCore& pool = *job.pool;
  {
    Section section(pool);
    if (job.phase.load(relaxed) != Phase::delayed) return;
    pool.delayed_.remove(job);
    pool.delayed_count_.fetch_sub(1, relaxed);
    if (job.lender == nullptr) {
      pool.enqueue_locked(job);
      return section.settle();
    }
    job.phase.store(Phase::started, seq_cst);
  }
  pool.leave_waiting();
  pool.start_lent(job, false);
}

void PoolCore::on_max_wait(Timer& timer) noexcept {
  Job& job = job_of(timer);
  job.extras->shed_for.store(waited_too_long, seq_cst);
  job.pool->withdraw(job, Status::rejected, waited_too_long);
}

}  // namespace bulkhead::detail
