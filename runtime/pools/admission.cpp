// How a job gets into a pool, waits there, and leaves without having started.

#include "bulkhead/unstarted_job.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

constexpr const char* is_full = "it is full";
constexpr const char* is_shutting_down = "it is shutting down";
constexpr const char* no_memory = "there is no memory";
constexpr const char* waited_too_long = "the job waited longer than max_wait";

bool is_delayed(const Job& job) noexcept {
  return job.extras != nullptr && job.extras->start_at != TimePoint::min();
}

Job& job_of(Timer& timer) noexcept { return *static_cast<JobTimer&>(timer).job; }

void arm_timer(Job& job, JobTimer& timer, void (*fire)(Timer&) noexcept, TimePoint when) {
  timer.job = &job;
  timer.fire = fire;
  job.pool->services().timers.arm(timer, when);
}

}  // namespace

void PoolCore::prepare(Job& job, const JobOptions* options) {
  services().require_own_process();
  Scope* caller = this_thread.scope;
  job.pool = this;
  job.affinity = affinity_for(options);
  if (caller != nullptr) job.context = Ref<const ContextValues>::share(caller->context);
  if (job.is_borrowed && current_job() != nullptr) {
    job.root.nest_in(caller);
  } else {
    job.root.tree = &job.tree;
    job.root.context = job.context.get();
  }
  job.root.job = &job;
  if (options == nullptr) return;

  job.priority = static_cast<unsigned char>(options->priority);
  if (job.priority >= priority_count) throw UsageError("priority must be high, normal or low");
  JobExtras& extras = extras_of(job);
  extras.name = options->name;
  extras.when_full = options->when_full;
  extras.stop_token = options->stop_token;
  extras.daemon = options->daemon;
  extras.deadline = options->deadline;
  if (options->timeout != Duration::never() || options->delay > Duration()) {
    const TimePoint now = services().timers.now();
    extras.deadline = std::min(extras.deadline, options->timeout.after(now));
    if (options->delay > Duration()) extras.start_at = options->delay.after(now);
  }
  job.root.deadline = std::min(job.root.deadline, extras.deadline);
}

Status PoolCore::submit(Job& job, Entry entry, Ref<Job>* parked) noexcept {
  open();
  const bool follow_up = entry == Entry::follow_on || is_follow_up() ||
                         (entry == Entry::step && services().draining.load());
  if (const State now = state(); now != State::running) [[unlikely]] {
    if (now != State::draining || !follow_up)
      return refuse(job, Status::rejected, is_shutting_down);
  }
  const bool plain = job.extras == nullptr && !job.is_borrowed &&
                     max_wait_.load(relaxed) == Duration::never() &&
                     parked_count_.load(relaxed) == 0;
  Status status = Status::ok;
  if (!plain || !try_admit(job)) {
    // From its admission on, the job may end at any moment.
    const auto held = Ref<Job>::share(&job);
    try {
      status = admit(job, entry, follow_up);
    } catch (const std::bad_alloc&) {
      return refuse(job, Status::rejected, no_memory);
    }
    // A stop that came while the job was in no queue found nothing to withdraw.
    const char* why = nullptr;
    if (const Status stop = verdict(job, why); stop != Status::ok) withdraw(job, stop, why);
    if (job.extras != nullptr && job.extras->was_parked) *parked = held;
  }
  if (state() >= State::cancelling) [[unlikely]] {
    evict_waiting();
  }
  return status;
}

/// Throws bad_alloc only while the job is still the caller's.
Status PoolCore::admit(Job& job, Entry entry, bool follow_up) {
  arm(job);
  const char* why = nullptr;
  if (const Status stop = verdict(job, why); stop != Status::ok) return refuse(job, stop, why);
  if (const char* trouble = ensure_thread()) return refuse(job, Status::rejected, trouble);
  // Only a continuation can be lent a place by another thread, so the rest need no lock here.
  const bool may_be_lent = job.is_step || job.lender != nullptr;
  if (!may_be_lent && !is_delayed(job) && parked_count_.load(relaxed) == 0 && try_admit(job)) {
    return Status::ok;
  }
  return try_admit_in_turn(job, false) ? Status::ok : overflow(job, entry, follow_up);
}

void PoolCore::arm(Job& job) {
  Timers& timers = services().timers;
  if (const Duration max_wait = max_wait_.load(relaxed); max_wait != Duration::never()) {
    JobExtras& extras = extras_of(job);
    const TimePoint since = std::max(timers.now(), extras.start_at);
    arm_timer(job, extras.shed_timer, on_max_wait, max_wait.after(since));
  }
  JobExtras* extras = job.extras;
  if (extras == nullptr) return;
  if (extras->deadline != TimePoint::max()) {
    if (extras->deadline <= timers.now()) return job.root.stop(Status::timed_out);
    arm_timer(job, extras->deadline_timer, on_deadline, extras->deadline);
  }
  if (extras->stop_token.stop_possible()) {
    extras->on_stop_token.emplace(extras->stop_token, CancelJob{&job});
  }
}

/// Why a job that has not begun should not.
Status PoolCore::verdict(const Job& job, const char*& why) const noexcept {
  if (const Status stop = job.root.stop_reason(); stop != Status::ok) return stop;
  if (job.extras == nullptr) return Status::ok;
  if (job.extras->daemon && state() != State::running) return Status::cancelled;
  if (!job.extras->shed.load(seq_cst)) return Status::ok;
  why = waited_too_long;
  return Status::rejected;
}

bool PoolCore::try_place_locked(Job& job) noexcept {
  if (!is_delayed(job)) return try_admit_locked(job);
  if (!waiting_.try_enter()) return false;
  job.phase.store(Phase::delayed, seq_cst);
  delayed_.push_back(job);
  try {
    arm_timer(job, job.extras->delay_timer, on_delay, job.extras->start_at);
  } catch (const std::bad_alloc&) {
    // Too early beats never, but it must not run: `verdict` turns it away when its turn comes.
    job.extras->shed.store(true);
    delayed_.remove(job);
    enqueue_locked(job);
  }
  return true;
}

/// Admits the job if those parked before it have been, and there is room. Else parks it if asked.
bool PoolCore::try_admit_in_turn(Job& job, bool park) noexcept {
  {
    Section section(*this);
    if (job.lender == nullptr) {
      section.settle();
      if (!park) return parked_.empty() && try_place_locked(job);
      job.phase.store(Phase::parked, seq_cst);
      parked_.push_back(job);
      parked_count_.fetch_add(1, seq_cst);  // Pairs with `leave_waiting`.
      section.settle();
      return true;
    }
    job.phase.store(Phase::started, seq_cst);
  }
  Home{&executor(), job.affinity}.schedule(start(job, false));
  return true;
}

void PoolCore::Section::settle() noexcept {
  pool_.fill_seats_locked();
  while (Job* job = pool_.parked_.front()) {
    JobExtras& extras = *job->extras;
    // Once placed, the job is no longer ours to change, so all is made ready and undone on failure.
    const bool submitter_waits = std::exchange(extras.submitter_waits, false);
    pool_.parked_.remove(*job);
    if (!pool_.try_place_locked(*job)) {
      pool_.parked_.push_front(*job);
      extras.submitter_waits = submitter_waits;
      return;
    }
    pool_.parked_count_.fetch_sub(1, relaxed);
    if (submitter_waits) admitted_.push_back(extras);
  }
}

PoolCore::Section::~Section() {
  pool_.lock_.unlock();
  // Each submitter keeps its job alive until it has been told.
  while (JobExtras* extras = admitted_.pop_front()) extras->admitted.raise();
}

Status PoolCore::overflow(Job& job, Entry entry, bool follow_up) {
  const WhenFull when_full =
      job.extras != nullptr && job.extras->when_full ? *job.extras->when_full : rules()->when_full;
  WhenFull::Policy policy = entry == Entry::follow_on ? WhenFull::wait : when_full.policy();
  // Neither a coroutine nor a continuation has a thread of its own to offer.
  if (policy == WhenFull::caller_runs && (entry == Entry::awaited || job.is_step)) {
    policy = WhenFull::wait;
  }
  if (job.is_step && policy != WhenFull::wait) policy = WhenFull::reject;

  switch (policy) {
    case WhenFull::wait: {
      if (entry == Entry::immediate && this_thread.role != Role::outside) {
        return refuse(job, Status::rejected,
                      "it is full, and the runtime's own threads do not wait: co_await admit");
      }
      JobExtras& extras = extras_of(job);
      extras.is_follow_up = follow_up;
      extras.submitter_waits = !job.is_step && !job.is_borrowed;
      extras.was_parked = extras.submitter_waits;
      try_admit_in_turn(job, true);
      if (!follow_up && state() != State::running) begin_drain();
      return Status::ok;
    }
    case WhenFull::caller_runs:
      if (is_delayed(job)) break;
      if (this_thread.role == Role::compute && (may_block() || job.is_coroutine)) {
        return refuse(job, Status::rejected,
                      "it is full, and the job could block its caller, a worker");
      }
      job.phase.store(Phase::started, seq_cst);
      run_in_place(job, true);
      return Status::ok;
    case WhenFull::drop_oldest:
      if (Job* oldest = is_delayed(job) ? nullptr : take_oldest()) {
        {
          const Section section(*this);
          enqueue_locked(job);  // On the place of the dropped one.
        }
        discard(*oldest, Status::rejected, "it is full, and dropped its oldest job");
        return Status::ok;
      }
      if (try_admit_in_turn(job, false)) return Status::ok;
      break;
    case WhenFull::hand_over: {
      if (job.is_borrowed || when_full.handler() == nullptr) break;
      UnstartedJob unstarted(Ref<Job>::share(&job));
      if (!job.pool_owner) job.pool_owner = std::static_pointer_cast<PoolCore>(shared_from_this());
      job.is_accounted_for = true;
      end(job, Status::rejected, error_for(job, Status::rejected, is_full), Remains::keep);
      services().call_hook(name(), "when_full",
                           [&] { (*when_full.handler())(std::move(unstarted)); });
      return Status::rejected;
    }
    case WhenFull::reject:
      break;
  }
  return refuse(job, Status::rejected, is_full);
}

Status PoolCore::refuse(Job& job, Status status, const char* why) noexcept {
  if (!job.has_future) job.is_accounted_for = true;  // `post` returns the status.
  if (job.is_step) {
    const Locked locked(lock_);  // From here on `lend` leaves it alone.
    job.phase.store(Phase::started, seq_cst);
  }
  discard(job, status, why);
  return status;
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
void PoolCore::withdraw(Job& job, Status status, const char* why) noexcept {
  if (take_waiting(job)) discard(job, status, why);
}

void PoolCore::borrow_place(Job& job, Job& waiter) noexcept {
  Job& holder = waiter.lender != nullptr ? *waiter.lender : waiter;
  holder.place_users.fetch_add(1, relaxed);
  holder.retain();
  job.lender = &holder;
}

void PoolCore::lend(Job& job, Job& waiter) noexcept {
  if (job.phase.load(relaxed) == Phase::created) {
    const Locked locked(lock_);
    if (job.phase.load(relaxed) == Phase::created) {
      if (job.lender == nullptr && !is_delayed(job)) borrow_place(job, waiter);
      return;
    }
  }
  if (is_delayed(job) && services().timers.now() < job.extras->start_at) return;
  if (!take_waiting(job)) return;
  tidy();
  borrow_place(job, waiter);
  Home{&executor(), job.affinity}.schedule(start(job, false));
}

bool PoolCore::run_for(Job& job, Job& waiter) noexcept {
  if (is_delayed(job) && services().timers.now() < job.extras->start_at) return false;
  if (!take_waiting(job)) return false;
  borrow_place(job, waiter);
  run_in_place(job, false);
  return true;
}

void PoolCore::run_unqueued(Job& job, Job& waiter) noexcept {
  open();
  job.phase.store(Phase::started, seq_cst);
  borrow_place(job, waiter);
  try {
    arm(job);
  } catch (const std::bad_alloc&) {
    return discard(job, Status::rejected, no_memory);
  }
  run_in_place(job, false);
}

Job* PoolCore::enclosing_job() const noexcept {
  for (Job* job = current_job(); job != nullptr;) {
    if (job->pool == this) return job;
    job = job->root.parent() != nullptr ? job->root.parent()->job : nullptr;
  }
  return nullptr;
}

void PoolCore::on_deadline(Timer& timer) noexcept {
  // `end` waits for a firing timer, so the job is alive throughout.
  Job& job = job_of(timer);
  PoolCore& pool = *job.pool;
  job.root.stop(Status::timed_out);
  const Status reason = job.root.stop_reason();
  if (pool.take_waiting(job)) return pool.discard(job, reason);
  if (job.phase.load(seq_cst) != Phase::started) return;
  if (job.has_begun.load(relaxed)) {
    job.extras->overrunning.store(true, relaxed);
    pool.overrunning_.fetch_add(1, relaxed);
  }
  if (job.has_future && job.slot.claim()) {
    pool.count(reason);
    job.publish(reason, pool.error_for(job, reason, nullptr));
  }
}

void PoolCore::on_delay(Timer& timer) noexcept {
  Job& job = job_of(timer);
  PoolCore& pool = *job.pool;
  const Section section(pool);
  if (job.phase.load(relaxed) != Phase::delayed) return;
  pool.delayed_.remove(job);
  pool.enqueue_locked(job);
}

void PoolCore::on_max_wait(Timer& timer) noexcept {
  Job& job = job_of(timer);
  job.extras->shed.store(true, seq_cst);
  job.pool->withdraw(job, Status::rejected, waited_too_long);
}

}  // namespace bulkhead::detail
