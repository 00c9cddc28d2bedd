// How a job that another job of its pool waits for starts on that waiter's place, or thread.

#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

void borrow_place(Job& job, Job& waiter) noexcept {
  if (job.lender != nullptr) return;
  Job& holder = place_holder(waiter);
  holder.place_users.fetch_add(1, relaxed);
  holder.retain();
  job.lender = &holder;
}

/// While it lives, a stop of the current scope cancels the job.
class Relay : private StopListener {
 public:
  explicit Relay(Job& job) noexcept
      : StopListener{&pass_on, {}, nullptr},
        job_(Ref<Job>::share(&job)),
        scope_(*this_thread.scope) {
    listening_ = scope_.listen(*this) == Status::ok;
    if (!listening_) pass_on(*this, Status::cancelled);
  }
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() {
    if (listening_) scope_.unlisten(*this);
  }

 private:
  static void pass_on(StopListener& self, Status /*reason*/) noexcept {
    static_cast<Relay&>(self).job_->root.stop(Status::cancelled);
  }

  Ref<Job> job_;
  StopScope& scope_;
  bool listening_;
};

}  // namespace

Job* PoolCore::enclosing_job() const noexcept {
  for (Job* job = current_job(); job != nullptr;) {
    if (job->pool == this) return job;
    job = static_cast<Job*>(job_in(job->root.parent()));
  }
  return nullptr;
}

void PoolCore::lend(Job& job, Job& waiter) noexcept {
  if (job.phase.load(relaxed) == Phase::created || is_delayed(job)) {
    const Locked locked(lock_);
    const Phase phase = job.phase.load(relaxed);
    // Not yet due: it keeps the place until `submit` or its timer starts it.
    if (phase == Phase::created || (is_delayed(job) && phase < Phase::queued)) {
      return borrow_place(job, waiter);
    }
  }
  if (!take_waiting(job)) return;
  tidy();
  borrow_place(job, waiter);
  start_lent(job, true);
}

void PoolCore::start_lent(Job& job, bool caller_waits) noexcept {
  // A stopped job needs no thread, and its waiter may have stopped offering one.
  if (const Status stop = job.root.stop_reason(); stop != Status::ok) return discard(job, stop);
  start(job, false);
  if (!schedule_lent(job, caller_waits)) run_awaited(job);
}

void PoolCore::set_host(Job& job, Executor* host) noexcept {
  const Locked locked(lock_);
  job.extras->host = host;
}

void PoolCore::run_awaited(Job& job) noexcept {
  if (job.is_borrowed) return run_in_place(job, false);  // It shares its waiter's stop.
  const Relay relay(job);
  run_in_place(job, false);
}

bool PoolCore::run_for(Job& job, Job& waiter) noexcept {
  if (is_delayed(job) && services().timers.now() < job.extras->start_at) return false;
  if (!take_waiting(job)) return false;
  borrow_place(job, waiter);
  run_awaited(job);
  return true;
}

void PoolCore::run_unqueued(Job& job, Job& waiter) noexcept {
  enrol(job);
  job.phase.store(Phase::started, seq_cst);
  borrow_place(job, waiter);
  try {
    arm_stops(job);
  } catch (const std::bad_alloc&) {
    return discard(job, Status::rejected, no_memory);
  }
  run_in_place(job, false);
}

}  // namespace bulkhead::detail
