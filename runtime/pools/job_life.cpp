// How a job begins, and how it ends in exactly one status.

#include <bit>
#include <string>

#include "bulkhead/unstarted_job.hpp"
#include "runtime/base/text.hpp"
#include "runtime/pools/pool_core.hpp"
#include "runtime/scheduler/trampoline.hpp"
#include "runtime/threads/inbox.hpp"

namespace bulkhead::detail {
namespace {

using std::chrono::nanoseconds;

/// A delay is no wait that the pool is to blame for.
nanoseconds wait_of(const Job& job) noexcept {
  const nanoseconds wait = job.begun_at - job.submitted_at;
  return job.extras != nullptr ? wait - std::min(wait, job.extras->delay) : wait;
}

/// A job that runs on its waiter's place, or carries on earlier work, is not the pool's to refuse.
bool is_open_to_triage(const Job& job) noexcept { return job.has_place && !job.is_step; }

LoadShedder::Case case_of(const Job& job, nanoseconds run, TimePoint now) noexcept {
  const nanoseconds left = std::min(job.root.deadline - now, nanoseconds::max() / 2);
  return {.wait = wait_of(job), .limit = wait_of(job) + run + left, .now = now};
}

}  // namespace

Runnable& PoolCore::start(Job& job, bool has_place) noexcept {
  job.has_place = has_place;
  job.run = &begin;
  job.scope = &job.root;
  job.next_held = nullptr;
  return job;
}

bool PoolCore::is_late(const StopScope& scope) const noexcept {
  return scope.deadline != TimePoint::max() && scope.deadline <= services().timers.now();
}

/// Why a job that has a deadline should not begin.
Status PoolCore::triage(const Job& job, const char*& why) noexcept {
  const TimePoint now = services().timers.now();
  if (job.root.deadline <= now) return Status::timed_out;
  if (!is_open_to_triage(job) || !triage_.should_shed(case_of(job, {}, now), due() != 0))
    return Status::ok;
  why = "it is overloaded, and the job has too little time left";
  return Status::rejected;
}

void PoolCore::begin(Runnable& runnable) noexcept {
  Job& job = static_cast<Job&>(runnable);
  PoolCore& pool = *job.pool;
  job.shard = static_cast<std::uint16_t>(own_shard());
  job.begun_at = pool.services().timers.stamp();
  const char* why = nullptr;
  Status refusal = job.root.deadline != TimePoint::max() ? pool.triage(job, why) : Status::ok;
  {
    // Under the lock, so that a shutdown either finds the job here or is seen by it.
    Shard& shard = pool.shards_[job.shard];
    const Locked locked(shard.lock);
    shard.places += job.has_place ? 1 : 0;
    if (refusal == Status::ok) refusal = pool.verdict(job, why);
    if (refusal == Status::ok && pool.state() >= State::cancelling) refusal = Status::cancelled;
    if (refusal == Status::ok) {
      shard.jobs.push_back(job);
      if (Timing* timing = shard.timing_of(job)) timing->wait.add(wait_of(job));
    }
  }
  if (refusal != Status::ok) [[unlikely]] {
    this_thread.scope = nullptr;
    pool.vacate();
    return pool.discard(job, refusal, why);
  }

  job.has_begun.store(true, relaxed);
  if (pool.has_job_hooks_.load(relaxed)) [[unlikely]] {
    if (const auto rules = pool.rules(); rules->hooks.before_job) {
      call_hook(pool.services().reporter, pool.name(), job.name(),
                [&] { rules->hooks.before_job(job.name()); });
    }
  }
  std::exception_ptr error;
  try {
    if (const TaskHandle task = job.invoke(); task.coroutine) {
      if (task.promise->kind == TaskKind::operation &&
          job.settle(Release::at_end) != Release::at_end) {
        job.root.stop(
            Status::cancelled);  // The waiter has been let go, and its stop may not have come yet.
        job.root.throw_if_stopped();
      }
      job.run = &on_coroutine_end;
      task.promise->on_end = &job;
      this_thread.resume_next = task.coroutine;
      return;
    }
  } catch (...) {
    error = std::current_exception();
  }
  pool.finish(job, std::move(error));
}

void PoolCore::on_coroutine_end(Runnable& runnable) noexcept {
  Job& job = static_cast<Job&>(runnable);
  std::exception_ptr error;
  try {
    job.collect();
  } catch (...) {
    error = std::current_exception();
  }
  job.pool->finish(job, std::move(error));
}

void PoolCore::run_in_place(Job& job, bool serial) noexcept {
  const auto held = Ref<Job>::share(&job);
  Inbox inbox;
  const ThreadState outer = this_thread;
  this_thread.queues = nullptr;
  this_thread.home.executor = &inbox;
  this_thread.serial = serial;
  this_thread.seated = false;
  execute(start(job, false));
  while (job.phase.load(relaxed) != Phase::ended) execute(*inbox.take());
  this_thread = outer;
}

void PoolCore::finish(Job& job, std::exception_ptr error) noexcept {
  Status status = Status::ok;
  if (error) [[unlikely]] {
    StepLink* step = job.is_step ? job.extras->step.get() : nullptr;
    Status stop = job.root.stop_reason();
    if (stop == Status::ok && is_late(job.root)) stop = Status::timed_out;
    const Status thrown = status_of(error);
    status = Status::failed;
    if (step != nullptr && error == step->error) {
      status = step->status;
      step->passed_on.store(true, release);
    } else if (stop != Status::ok && (thrown == Status::timed_out || thrown == Status::cancelled)) {
      status = stop;
      if (thrown != stop) error = job.root.stop_error(stop);
    }
  }
  end(job, status, std::move(error), Remains::destroy);
}

void PoolCore::discard_by_courier(Job& job, Status status, const char* why) noexcept {
  job.discarded_as = status;
  job.discarded_for = why;
  job.run = [](Runnable& runnable) noexcept {
    Job& self = static_cast<Job&>(runnable);
    self.pool->discard(self, self.discarded_as, self.discarded_for);
  };
  callbacks.post(job);
}

void PoolCore::discard(Job& job, Status status, const char* why) noexcept {
  if (this_thread.role == Role::service) return discard_by_courier(job, status, why);
  const auto self = share();
  tidy();
  Remains remains = Remains::destroy;
  const bool by_shutdown = status == Status::cancelled && job.root.stop_reason() == Status::ok;
  if (by_shutdown && !job.is_borrowed && !is_daemon(job)) {
    try {
      const Locked locked(lock_);
      if (!collected_) {
        unstarted_.reserve(std::bit_ceil(unstarted_.size() + 1));
        unstarted_.emplace_back(Ref<Job>::share(&job));
        if (!job.pool_owner) job.pool_owner = self;
        remains = Remains::keep;
      }
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): reported just below
    }
    // Work that cannot be handed back is a drop, which somebody must hear of.
    if (remains == Remains::destroy) {
      status = Status::rejected;
      why = is_shutting_down;
    }
  }
  std::exception_ptr error = error_for(job, status, why);
  if (error && remains == Remains::destroy) job.hand_back(error);
  end(job, status, std::move(error), remains);
}

void PoolCore::skip(Job& job, Status status, std::exception_ptr error) noexcept {
  const auto self = job.pool_owner;
  {
    const Locked locked(lock_);  // From here on `lend` leaves it alone.
    job.phase.store(Phase::ended, seq_cst);
  }
  job.destroy_work();
  disarm(job);
  release_place(job);
  job.publish(status, std::move(error));
  job.drop();
}

void PoolCore::release_place(Job& job) noexcept {
  Job& holder = place_holder(job);
  // Only jobs that use the place can add users, so a lone user needs no atomic. Its acquire pairs
  // with the others' subtractions.
  const bool last =
      holder.place_users.load(acquire) == 1 || holder.place_users.fetch_sub(1, acq_rel) == 1;
  const bool frees_place = last && holder.has_place;
  const bool has_begun = job.has_begun.load(relaxed);
  const nanoseconds run = has_begun ? services().timers.stamp() - job.begun_at : nanoseconds();
  if (has_begun && is_open_to_triage(job) && is_late(job.root)) [[unlikely]] {
    triage_.note_late(case_of(job, run, services().timers.now()));
  }
  if (has_begun || frees_place) {
    Shard& shard = shards_[job.shard];
    const Locked locked(shard.lock);
    if (has_begun) {
      shard.jobs.remove(job);
      if (Timing* timing = shard.timing_of(job)) timing->run.add(run);
    }
    shard.places -= frees_place ? 1 : 0;
  }
  if (frees_place) leave_active();
  if (job.lender != nullptr) holder.drop();
}

// All that a waiter could check is settled before the outcome is published: the closure is gone,
// the counters are right, and the pool has room for the next job.
void PoolCore::end(Job& job, Status status, std::exception_ptr error, Remains remains) noexcept {
  const bool decides = !job.has_future || job.slot.claim();  // Else the deadline did.
  const bool has_begun = job.has_begun.load(relaxed);
  if (remains == Remains::destroy) job.destroy_work();
  if (job.extras != nullptr) disarm(job);
  if (has_begun && has_job_hooks_.load(relaxed)) [[unlikely]] {
    if (const auto current = rules(); current->hooks.after_job) {
      call_hook(services().reporter, name(), job.name(),
                [&] { current->hooks.after_job(job.name(), decides ? status : job.status); });
    }
  }
  if (has_begun) this_thread.scope = nullptr;
  job.root.close();
  release_place(job);
  job.phase.store(Phase::ended, release);
  if (has_begun) vacate();

  const bool submitter_waits = job.extras != nullptr && job.extras->submitter_waits;
  if (decides) ledger.count(status);
  if (status == Status::rejected) services().probes.watchdog.wake();
  const bool unheard = decides ? !job.has_future && !job.is_borrowed && !job.is_accounted_for &&
                                     !submitter_waits && status != Status::cancelled
                               : status == Status::failed;
  if (unheard && status != Status::ok) {
    report_in_context(services().reporter, {name(), job.name(), status, error}, job.context.get());
  }
  if (decides && (job.has_future || job.is_borrowed)) job.publish(status, std::move(error));
  if (submitter_waits) {
    job.extras->admission = status;
    job.extras->admitted.raise();
  }
  error = nullptr;
  job.drop();
  ledger.close();
}

std::exception_ptr PoolCore::error_for(const Job& job, Status status,
                                       const char* why) const noexcept {
  if (status != Status::rejected) return job.root.stop_error(status);
  if (job.is_accounted_for && !job.has_future) return nullptr;  // Nobody will read it.
  try {
    const std::string which = job.name().empty() ? "a job" : "job " + in_quotes(job.name());
    return std::make_exception_ptr(Rejected("pool " + in_quotes(name()) + " rejected " + which +
                                            ": " + why + " (" + std::string(to_string(state())) +
                                            ", " + std::to_string(waiting_.inside()) + " of " +
                                            std::to_string(waiting_.limit()) + " queued, " +
                                            std::to_string(active_.inside()) + " active)"));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

}  // namespace bulkhead::detail
