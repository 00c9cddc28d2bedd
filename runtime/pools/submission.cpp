#include "runtime/pools/submission.hpp"

#include <algorithm>

#include "bulkhead/unstarted_job.hpp"
#include "runtime/jobs/nested_call.hpp"
#include "runtime/pools/job_life.hpp"
#include "runtime/pools/job_stops.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

using Outcome = Admission::Outcome;
using Patience = Admission::Patience;

/// Whether a pool that is draining takes the job, because it carries on work that is already in.
bool is_follow_up(const PoolCore& pool, const Job& job) noexcept {
  if (job.entry == Entry::crossing && pool.services().draining.load()) return true;
  return job.entry == Entry::continuation || job.entry == Entry::batch_item ||
         (job.entry == Entry::fork && job.borrower() != nullptr) || pool.is_follow_up() ||
         (job.is_borrowed() && pool.enclosing_job() != nullptr);
}

bool is_taken_in(const PoolCore& pool, const Job& job, State state) noexcept {
  if (state == State::draining) return is_follow_up(pool, job);
  return pool.has_threads() && pool.may_begin_after_cancel(job);
}

/// Ends a job that was not let in.
Status refuse(PoolCore& pool, Job& job, Verdict verdict) noexcept {
  // `post` returns the status, but under `wait` its callers have no reason to look.
  if (job.delivery == Delivery::on_error && verdict.refusal != Refusal::too_many_waiting) {
    job.delivery = Delivery::told;
  }
  pool.admission.claim_unadmitted(job);
  discard_job(job, verdict);
  return verdict.status;
}

const WhenFull* own_when_full(const Job& job) noexcept {
  return job.extras != nullptr && job.extras->when_full ? &*job.extras->when_full : nullptr;
}

WhenFull::Policy policy_for(const PoolCore& pool, const Job& job) noexcept {
  if (job.entry == Entry::continuation || job.entry == Entry::batch_item) return WhenFull::wait;
  const WhenFull* own = own_when_full(job);
  const WhenFull::Policy policy = own != nullptr ? own->policy() : pool.rules.policy();
  // A coroutine or a continuation has no thread to offer, and a daemon would never give it back.
  const bool has_no_thread =
      job.entry == Entry::admit || job.entry == Entry::on || job.entry == Entry::crossing;
  if (policy == WhenFull::caller_runs && (has_no_thread || is_daemon(job))) return WhenFull::wait;
  return job.entry == Entry::crossing && policy != WhenFull::wait ? WhenFull::reject : policy;
}

/// Lets the job wait for room. Throws bad_alloc only while it is still the caller's.
Outcome admit_or_park(PoolCore& pool, Job& job, RoomWait* wait) {
  JobExtras& extras = extras_of(job);
  const bool is_delayed = has_delay(job);
  // The runtime's own threads never wait for room, since they may be the ones to make it.
  const bool submitter_waits = wait != nullptr && !is_delayed &&
                               (job.entry == Entry::admit || this_thread.role == Role::outside);
  Ref<Ticket> ticket;
  if (submitter_waits) {
    ticket = Ref<Ticket>::adopt(new Ticket(job, pool.admission, pool.thread_host()));
    extras.ticket = ticket;
    Job* submitter = pool.enclosing_job();
    Job* holder = submitter != nullptr ? &Permits::holder_of(*submitter) : nullptr;
    if (holder != nullptr && holder->permit == PermitKind::owned) {
      ticket->stalls = holder;
    }
  }
  if ((submitter_waits || job.is_borrowed()) && !is_delayed) {
    const Job* caller = current_job();
    extras.outlasts_drain =
        caller != nullptr && &caller->environment().services() == &pool.services();
  }
  const bool is_unbounded = submitter_waits || (job.entry > Entry::admit);
  const bool may_stall = ticket && ticket->stalls != nullptr;
  const Outcome outcome =
      pool.admission.admit(job, is_unbounded ? Patience::unbounded : Patience::up_to_ceiling);
  if (outcome != Outcome::parked) return outcome;

  if (submitter_waits) *wait = {Ref<Job>::share(&job), std::move(ticket)};
  if (!extras.outlasts_drain && pool.state() != State::running) pool.begin_drain();
  if (may_stall && std::cmp_greater_equal(pool.admission.stalled_permits(), pool.permits.limit())) {
    withdraw_job(job, rejection(Refusal::all_wait_for_room));
  }
  return outcome;
}

/// Runs the job to its end on the calling thread. Throws bad_alloc, with the job untouched.
void run_on_caller(PoolCore& pool, Job& job) {
  std::optional<BlockedThread::Visit> thread;
  if (job.is_coroutine) thread.emplace(job, false);
  pool.admission.claim_unadmitted(job);
  Permits::inherit(job, nullptr);
  const NestedCall call(job);
  if (!thread) {
    run_nested_turn(job, this_thread.target, true);
  } else {
    const ResumeTarget here{&**thread, this_thread.target.affinity};
    (*thread)->follow_all();
    run_nested_turn(job, here, true);
    while (job.state.is(Phase::running)) run_nested_turn((*thread)->next_mail(), here, true);
  }
  pool.queue().tidy();
}

/// False if there is no handler to give it to.
bool hand_over(PoolCore& pool, Job& job) noexcept {
  const WhenFull* own = own_when_full(job);
  const WhenFull when_full = own != nullptr ? *own : pool.rules.get()->when_full;
  if (job.is_borrowed() || when_full.handler() == nullptr) return false;
  UnstartedJob unstarted(Ref<Job>::share(&job), true);
  if (!job.pool_owner) job.pool_owner = pool.share();
  job.delivery = job.has_waiter() ? Delivery::both : Delivery::told;
  pool.admission.claim_unadmitted(job);
  reject_but_keep_work(job);
  call_hook(pool.services().reporter, pool.name(), "when_full",
            [&] { (*when_full.handler())(std::move(unstarted)); });
  return true;
}

/// For a job that found no room, and does not wait for it.
Status overflow(PoolCore& pool, Job& job, WhenFull::Policy policy) {
  if (policy == WhenFull::hand_over && hand_over(pool, job)) return Status::rejected;
  if (policy == WhenFull::caller_runs && !has_delay(job)) {
    if (this_thread.role == Role::compute && (pool.thread_host() != nullptr || job.is_coroutine)) {
      return refuse(pool, job, rejection(Refusal::would_block_worker));
    }
    run_on_caller(pool, job);
    return Status::ok;
  }
  if (policy == WhenFull::drop_oldest && !has_delay(job)) {
    if (Job* oldest = pool.admission.replace_oldest(job)) {
      discard_job(*oldest, rejection(Refusal::dropped_as_oldest));
      return Status::ok;
    }
    if (pool.admission.try_admit(job)) return Status::ok;  // The queue has run empty meanwhile.
  }
  return refuse(pool, job, rejection(Refusal::full));
}

/// Throws bad_alloc only while the job is still the caller's.
Status admit_job(PoolCore& pool, Job& job, RoomWait* wait) {
  // Whether a waiter or a stop may come upon it meanwhile, by way of a future.
  const bool is_reachable =
      job.is_continuation() || (job.entry == Entry::batch_item && job.extras != nullptr);
  if (!job.is_continuation()) arm_deadline_and_token(job);  // Else `chain` has.
  arm_delay_and_max_wait(job);
  if (const Verdict verdict = verdict_on(job)) return refuse(pool, job, verdict);
  if (!pool.ensure_thread()) return refuse(pool, job, rejection(Refusal::no_thread));

  if (!is_reachable && !has_delay(job)) {
    if (!Permits::is_wanted(job)) {
      job.state.claim();
      start_without_permit(job);
      return Status::ok;
    }
    if (pool.admission.try_admit(job)) return Status::ok;
  }
  const WhenFull::Policy policy = policy_for(pool, job);
  switch (policy == WhenFull::wait ? admit_or_park(pool, job, wait)
                                   : pool.admission.admit(job, Patience::none)) {
    case Outcome::claimed:
      start_without_permit(job);
      break;
    case Outcome::full:
      return overflow(pool, job, policy);
    case Outcome::past_ceiling:
      return refuse(pool, job, rejection(Refusal::too_many_waiting));
    case Outcome::admitted:
    case Outcome::parked:
      break;
  }
  return Status::ok;
}

void enrol(PoolCore& pool, Job& job) noexcept {
  pool.ledger.open();
  job.submitted_at = pool.timers().stamp();
  pool.services().probes.note_submission(job);
  pool.services().probes.watchdog.wake();
}

[[gnu::always_inline]] inline Status enrol_or_refuse(PoolCore& pool, Job& job) noexcept {
  enrol(pool, job);
  if (const State state = pool.state(); state != State::running) [[unlikely]] {
    if (!is_taken_in(pool, job, state)) return refuse(pool, job, rejection(Refusal::shutting_down));
  }
  return Status::ok;
}

/// A thread of a blocking pool begins what it borrows from that pool itself.
void begin_on_own_thread(PoolCore& pool, Job& job) noexcept {
  enrol(pool, job);
  job.state.claim();
  try {
    arm_deadline_and_token(job);
  } catch (const std::bad_alloc&) {
    return discard_job(job, rejection(Refusal::no_memory));
  }
  const NestedCall call(job);
  run_nested_turn(job, {pool.thread_host(), {}}, false);
}

}  // namespace

void prepare_job(PoolCore& pool, Job& job, Entry entry, const JobOptions* options) {
  pool.services().process.require_current();
  StopScope* caller = this_thread.scope;
  job.pool = &pool;
  job.entry = entry;
  job.affinity = pool.affinity_for(options);
  job.run = &begin_job;
  job.scope = &job.root;
  job.handed_over_at = {};  // Its wait is measured as a job's, not as a resumption's.
  if (caller != nullptr) job.context = Ref<const ContextValues>::share(caller->context);
  if (job.is_borrowed() && current_job() != nullptr) {
    job.root.nest_in(caller);
  } else {
    job.root.tree = &job;
    job.root.context = job.context.get();
  }
  job.root.job = &job;
  if (options != nullptr) set_options(job, *options);
}

void set_options(Job& job, const JobOptions& options) {
  PoolCore& pool = PoolCore::of(job);
  job.priority = static_cast<unsigned char>(options.priority);
  if (job.priority >= priority_count) throw UsageError("priority must be high, normal or low");
  JobExtras& extras = extras_of(job);
  job.name_index = pool.running.names.index_of(options.name);
  extras.name.append(options.name);  // It is empty, and this takes half as long as an assignment.
  extras.when_full = options.when_full;
  if (options.stop_token.stop_possible()) {
    extras.stop_token = stop_tokens.load(relaxed)->watch(options.stop_token);
  }
  extras.daemon = options.daemon;
  extras.deadline = options.deadline;
  if (options.timeout != Duration::never() || options.delay > Duration()) {
    const TimePoint now = pool.timers().now();
    extras.deadline = std::min(extras.deadline, options.timeout.after(now));
    if (options.delay > Duration()) {
      extras.delay = options.delay.chrono();
      extras.start_at = options.delay.after(now);
      extras.is_due = false;
    }
  }
  // A batch's item has its deadline already, and others may be reading that.
  if (extras.deadline < job.root.deadline) job.root.deadline = extras.deadline;
}

Status submit_job(Job& job, RoomWait* wait) noexcept {
  PoolCore& pool = PoolCore::of(job);
  if (const Status refusal = enrol_or_refuse(pool, job); refusal != Status::ok) return refusal;
  const bool is_plain = job.entry == Entry::direct && !has_own_stop_or_delay(job) &&
                        pool.rules.max_wait() == Duration::never() && pool.thread_host() == nullptr;
  Status status = Status::ok;
  if (!is_plain || !pool.admission.try_admit(job)) {
    // From its admission on, the job may end at any moment.
    const auto held = Ref<Job>::share(&job);
    try {
      status = admit_job(pool, job, wait);
    } catch (const std::bad_alloc&) {
      return refuse(pool, job, rejection(Refusal::no_memory));
    }
    // A stop that came while the job was in no queue found nothing to withdraw.
    if (job.state.phase() < Phase::claimed) {
      if (const Verdict verdict = verdict_on(job)) withdraw_job(job, verdict);
    }
  }
  if (pool.state() >= State::cancelling) [[unlikely]] {
    pool.evict_waiting();
  }
  return status;
}

namespace {

/// Gives the job of this pool that will wait for it, if there is one.
Job* prepare_borrowed(PoolCore& pool, Job& job, Entry entry, const JobOptions* options) {
  prepare_job(pool, job, entry, options);
  job.delivery = Delivery::waiter;
  job.refs.add_unshared();
  // A waiter in another runtime may be shown in a dump of that one after this one has gone.
  const Job* caller = current_job();
  if (caller != nullptr && &caller->environment().services() != &pool.services()) {
    job.pool_owner = pool.share();
  }
  Job* waiter = pool.enclosing_job();
  if (waiter != nullptr || entry == Entry::fork) Permits::inherit(job, waiter);
  return waiter;
}

}  // namespace

void submit_borrowed(PoolCore& pool, Job& job, Entry entry, const JobOptions* options) {
  const Job* waiter = prepare_borrowed(pool, job, entry, options);
  if (entry == Entry::run && waiter != nullptr && !has_delay(job) &&
      ThreadHost::of_this_thread != nullptr && ThreadHost::of_this_thread == pool.thread_host()) {
    return begin_on_own_thread(pool, job);
  }
  static_cast<void>(submit_job(job));
}

void run_on_entering_thread(PoolCore& pool, Job& job, WorkQueues* queues) {
  prepare_borrowed(pool, job, Entry::fork, nullptr);
  if (enrol_or_refuse(pool, job) != Status::ok) return;
  job.state.claim();
  const NestedCall call(job);
  run_nested_turn(job, this_thread.target, queues == nullptr, queues);
}

}  // namespace bulkhead::detail
