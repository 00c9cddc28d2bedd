#include "runtime/pools/job_life.hpp"

#include <algorithm>

#include "runtime/pools/job_stops.hpp"
#include "runtime/pools/pool_core.hpp"
#include "runtime/pools/ticket.hpp"
#include "runtime/scheduler/observed_turn.hpp"
#include "runtime/scheduler/trampoline.hpp"
#include "runtime/scheduler/turn_hooks.hpp"

namespace bulkhead::detail {
namespace {

using std::chrono::nanoseconds;

/// Work that carries on earlier work, or shares a batch's deadline, is not the pool's to refuse.
/// Nor is an operation, whose time is that of its peer.
bool may_be_shed(const Job& job) noexcept {
  return job.root.deadline != TimePoint::max() && !job.is_continuation() &&
         job.entry != Entry::batch_item && job.entry != Entry::fork && !job.is_operation();
}

/// As it stood when the job began, `run` before `now`.
TimedJob as_timed(const Job& job, nanoseconds run, TimePoint now) noexcept {
  const nanoseconds left = std::min(job.root.deadline - now, nanoseconds::max() / 4) + run;
  return {job.work_type(), job.name_index, std::max(wait_of(job), nanoseconds()),
          std::max(left, nanoseconds()), job.priority};
}

/// False if the pool has more to do than it can before the coroutine's deadline.
bool try_book_later_turns(PoolCore& pool, Job& job, const TimedJob& timed) noexcept {
  const Pace pace = pool.queue().pace();
  if (!pool.forecast.is_worth_booking(timed, pace, job.begun_at)) return true;
  job.turn_time = pool.forecast.try_book(timed, pace, job.begun_at);
  return job.turn_time != nullptr;
}

/// For a job that has a deadline, and is about to begin.
Verdict judge_time_left(PoolCore& pool, Job& job) noexcept {
  const TimePoint now = pool.timers().now();
  if (job.root.deadline <= now) return {Status::timed_out};
  if (!may_be_shed(job)) return {};
  const bool others_wait = pool.queue().do_others_wait();
  const TimedJob timed = as_timed(job, {}, now);
  const bool sheds = pool.shedder.should_shed(timed, others_wait) ||
                     (job.is_coroutine && !try_book_later_turns(pool, job, timed));
  return sheds ? rejection(Refusal::overloaded) : Verdict{};
}

void teach_shedder(PoolCore& pool, const Job& job, Status status, nanoseconds run) noexcept {
  const TimePoint now = pool.timers().now();
  const TimedJob timed = as_timed(job, run, now);
  if (job.root.deadline <= now) {
    pool.shedder.note_late(timed, run);
  } else if (status == Status::ok) {
    pool.shedder.note_success(timed, run);
  }
  if (job.turn_time != nullptr) {
    pool.forecast.note_end(timed, *job.turn_time, run, pool.queue().pace(), job.begun_at + run);
  }
}

template <class Hook, class... Rest>
void call_job_hook(PoolCore& pool, const Job& job, Hook Hooks::* hook, Rest... rest) noexcept {
  if (!pool.rules.has_job_hooks()) [[likely]] {
    return;
  }
  if (const auto rules = pool.rules.get(); rules->hooks.*hook) {
    call_hook(pool.services().reporter, pool.name(), job.name(),
              [&] { (rules->hooks.*hook)(job.name(), rest...); });
  }
}

void release_thread_slot(PoolCore& pool) noexcept {
  if (this_thread.holds_slot) pool.queue().release_thread_slot();
}

/// Whether the slot can be free by the time that the waiter goes on. A blocking pool then gives its
/// next job to this very thread, so no destructor of a value and no `on_error` must be left to run.
bool may_release_slot_early(PoolCore& pool, const Job& job, bool decides, Status status) noexcept {
  if (!this_thread.holds_slot) return false;
  return pool.thread_host() == nullptr ||
         (decides && job.has_waiter() && job.refs.is_shared() &&
          (status == Status::ok || !job.has_callback.load(relaxed)));
}

/// Takes the job out of the pool's counts, and marks it as ended.
void leave_pool(PoolCore& pool, Job& job, Status status) noexcept {
  using enum Permits::Released;
  const Permits::Released released = Permits::release(job);
  if (job.state.is(Phase::running)) {
    const nanoseconds run = pool.timers().stamp() - job.begun_at;
    if (may_be_shed(job)) teach_shedder(pool, job, status, run);
    pool.running.remove(job, run, released != nothing);
  } else if (released == inherited_permit) {
    pool.running.forget_permit();
  }
  if (released != nothing) pool.release_permit();
  job.state.end();
}

enum class Remains : bool { destroy_work, keep_work };

// All that a waiter could check is settled before the outcome is published: the closure is gone,
// the counters are right, and the pool has room for the next job.
void end_job(Job& job, Status status, std::exception_ptr error, Remains remains) noexcept {
  PoolCore& pool = PoolCore::of(job);
  // Its deadline, which is among its extras, may have decided its future already.
  const bool may_be_decided = job.extras != nullptr && job.has_waiter() && !job.is_borrowed();
  const bool decides = !may_be_decided || job.slot.claim();
  const bool has_begun = job.state.is(Phase::running);
  if (remains == Remains::destroy_work) job.destroy_work();
  Ref<Completion> ticket;
  if (job.extras != nullptr) {
    disarm_stops(job);
    ticket = std::move(job.extras->ticket);
    if (job.extras->continuation) job.extras->continuation->error = nullptr;
  }
  if (has_begun)
    call_job_hook(pool, job, &Hooks::after_job, decides ? status : job.root.stop_reason());
  if (Probes& probes = pool.services().probes; probes.switches.is_any_on()) [[unlikely]] {
    probes.profiler.follow_caller();  // Or what waits for this job would not follow its path.
    profile_point(AtPoint::arrive, &pool.ledger);  // For `wait_idle`.
    TurnHooks::end_early(job);
  }
  if (job.state.phase() != Phase::claimed) this_thread.scope = nullptr;
  job.root.close();
  leave_pool(pool, job, status);

  if (decides) pool.ledger.count(status);
  if (status == Status::rejected) pool.services().probes.watchdog.wake();
  const bool is_unheard = decides ? job.delivery == Delivery::on_error && !ticket &&
                                        status != Status::ok && status != Status::cancelled
                                  : status == Status::failed;
  if (is_unheard) {
    report_with_chain(pool.services().reporter, {pool.name(), job.name(), status, error},
                      job.context.get(), &job);
  }
  if (has_begun && may_release_slot_early(pool, job, decides, status)) release_thread_slot(pool);
  if (decides && job.has_waiter()) job.publish(status, std::move(error));
  if (ticket) static_cast<Ticket&>(*ticket).punch(status);
  ticket = {};
  error = nullptr;
  job.drop();
  if (has_begun) release_thread_slot(pool);
  pool.ledger.close();
}

/// Ends a job whose work has returned, or thrown `error`.
void finish_job(Job& job, std::exception_ptr error) noexcept {
  Status status = Status::ok;
  if (error) [[unlikely]] {
    Continuation* link = job.is_continuation() ? job.extras->continuation.get() : nullptr;
    status = Status::failed;
    if (link != nullptr && error == link->error) {
      status = link->status;
      link->passed_on.store(true, release);
    } else if (job.root.is_own_stop(error)) {
      status = job.root.stop_reason() != Status::ok ? job.root.stop_reason() : Status::timed_out;
      if (job.state.is(Phase::unwinding)) status = job.discarded_as;
      if (status_of(error) != status) error = job.root.stop_error(status);
    } else if (job.state.is(Phase::unwinding) && status_of(error) == status_of(job.error)) {
      status = job.discarded_as;
    }
  }
  end_job(job, status, std::move(error), Remains::destroy_work);
}

void collect_job(Runnable& runnable) noexcept {
  Job& job = static_cast<Job&>(runnable);
  std::exception_ptr error;
  try {
    job.collect();
  } catch (...) {
    error = std::current_exception();
  }
  finish_job(job, std::move(error));
}

/// Calls the work, and leaves a coroutine to the trampoline.
void invoke_job(Runnable& runnable) noexcept {
  Job& job = static_cast<Job&>(runnable);
  std::exception_ptr error;
  try {
    if (const TaskHandle task = job.invoke(); task.coroutine) {
      if (task.promise->kind == TaskKind::operation &&
          job.state.settle(Release::at_end) != Release::at_end) {
        // The waiter has been let go, and its stop may not have come yet.
        job.root.stop(Status::cancelled);
        job.root.throw_if_stopped();
      }
      job.run = &collect_job;
      task.promise->on_end = &job;
      this_thread.resume_next = task.coroutine;
      return;
    }
  } catch (...) {
    error = std::current_exception();
  }
  finish_job(job, std::move(error));
}

void end_unstarted(Job& job, Status status, std::exception_ptr error, Remains remains) noexcept {
  if (!error || remains == Remains::keep_work || !job.is_operation()) {
    return end_job(job, status, std::move(error), remains);
  }
  // An operation may hold an item or a future, which only it can give back. In a scope that is
  // stopped it does just that, and takes nothing new.
  job.discarded_as = status;
  job.error = std::move(error);
  job.root.stop(status == Status::timed_out ? status : Status::cancelled);
  job.state.unwind();
  job.run = &invoke_job;
  execute_nested(job, {&PoolCore::of(job).unwinder, {}}, true);
}

}  // namespace

void begin_job(Runnable& runnable) noexcept {
  Job& job = static_cast<Job&>(runnable);
  PoolCore& pool = PoolCore::of(job);
  job.begun_at = pool.timers().stamp();
  Verdict verdict = job.root.deadline != TimePoint::max() ? judge_time_left(pool, job) : Verdict{};
  const auto may_begin = [&] {
    verdict = verdict_on(job);
    if (!verdict && pool.state() >= State::cancelling && !pool.outlasts_cancel(job)) {
      // A handler is cancelled like the jobs that were running, but does begin.
      if (pool.may_begin_after_cancel(job)) {
        job.root.stop(Status::cancelled);
      } else {
        verdict = {Status::cancelled};
      }
    }
    return !verdict;
  };
  if (verdict || !pool.running.try_begin(job, may_begin)) [[unlikely]] {
    this_thread.scope = nullptr;
    if (pool.thread_host() == nullptr) release_thread_slot(pool);
    return discard_job(job, verdict);
  }
  call_job_hook(pool, job, &Hooks::before_job);
  invoke_job(job);
}

void start_without_permit(Job& job) noexcept {
  BULKHEAD_ASSERT(job.state.is(Phase::claimed) && !Permits::is_wanted(job));
  // A stopped job needs no thread, and its waiter may have stopped offering one.
  if (const Status stop = job.root.stop_reason(); stop != Status::ok) {
    return discard_job(job, {stop});
  }
  PoolCore::of(job).queue().start(job);
}

void execute_nested(Runnable& runnable, ResumeTarget target, bool serial,
                    WorkQueues* queues) noexcept {
  const ThreadState outer = this_thread;
  this_thread.set_queues(queues);
  this_thread.resume_next = {};
  this_thread.run_next = nullptr;
  this_thread.target = target;
  this_thread.serial = serial;
  this_thread.holds_slot = false;
  execute(runnable);
  this_thread = outer;
}

void run_nested_turn(Runnable& runnable, ResumeTarget target, bool serial,
                     WorkQueues* queues) noexcept {
  Probes& probes = runnable.scope->job->environment().services().probes;
  observe_turn(probes, {nullptr, runnable.scope, &runnable},
               [&] { execute_nested(runnable, target, serial, queues); });
}

void discard_job(Job& job, Verdict verdict) noexcept {
  BULKHEAD_ASSERT(verdict && job.state.is(Phase::claimed));
  PoolCore& pool = PoolCore::of(job);
  if (this_thread.role == Role::service) {
    job.discarded_as = verdict.status;
    job.discarded_for = verdict.refusal;
    job.run = [](Runnable& runnable) noexcept {
      Job& self = static_cast<Job&>(runnable);
      discard_job(self, {self.discarded_as, self.discarded_for});
    };
    return pool.callbacks.post(job);
  }

  const auto kept_alive = pool.share();
  Remains remains = Remains::destroy_work;
  const bool by_shutdown =
      verdict.status == Status::cancelled && job.root.stop_reason() == Status::ok;
  if (by_shutdown && !job.is_borrowed() && !is_daemon(job)) {
    if (pool.hand_back.try_keep(job)) {
      remains = Remains::keep_work;
    } else {
      verdict = rejection(Refusal::shutting_down);  // A drop, which somebody must hear of.
    }
  }
  std::exception_ptr error = job.delivery != Delivery::told ? error_for(job, verdict) : nullptr;
  end_unstarted(job, verdict.status, std::move(error), remains);
  pool.queue().tidy();
}

void reject_but_keep_work(Job& job) noexcept {
  std::exception_ptr error = job.has_waiter() ? error_for(job, rejection(Refusal::full)) : nullptr;
  end_job(job, Status::rejected, std::move(error), Remains::keep_work);
}

void refuse_job(Job& job, Status status, std::exception_ptr error) noexcept {
  PoolCore& pool = PoolCore::of(job);
  pool.ledger.open();
  pool.admission.claim_unadmitted(job);
  end_unstarted(job, status, std::move(error), Remains::destroy_work);
}

void skip_job(Job& job, Status status, std::exception_ptr error) noexcept {
  PoolCore& pool = PoolCore::of(job);
  BULKHEAD_ASSERT(job.pool_owner);
  job.destroy_work();
  if (job.extras != nullptr) disarm_stops(job);
  pool.admission.claim_unadmitted(job);
  leave_pool(pool, job, status);
  job.publish(status, std::move(error));
  job.drop();
}

}  // namespace bulkhead::detail
