// How a job gets into a pool, and what a full pool does with it.

#include <unordered_set>

#include "bulkhead/unstarted_job.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {

void PoolCore::prepare(Job& job, const JobOptions* options) {
  services().process.require_current();
  StopScope* caller = this_thread.scope;
  job.pool = this;
  job.environment = this;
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
  job.name_index = names_.index_of(extras.name);
  extras.when_full = options->when_full;
  if (options->stop_token.stop_possible()) {
    extras.stop_token = stop_tokens.load(relaxed)->watch(options->stop_token);
  }
  extras.daemon = options->daemon;
  extras.deadline = options->deadline;
  if (options->timeout != Duration::never() || options->delay > Duration()) {
    const TimePoint now = services().timers.now();
    extras.deadline = std::min(extras.deadline, options->timeout.after(now));
    if (options->delay > Duration()) {
      extras.delay = options->delay.chrono();
      extras.start_at = options->delay.after(now);
    }
  }
  job.root.deadline = std::min(job.root.deadline, extras.deadline);
}

void PoolCore::enrol(Job& job) noexcept {
  ledger.open();
  job.submitted_at = services().timers.stamp();
  services().probes.tracer.note(TraceEvent::hand_over, "submit", &job);
  services().probes.watchdog.wake();
}

Status PoolCore::submit(Job& job, Entry entry, Ref<Job>* parked) noexcept {
  enrol(job);
  const bool follow_up = entry == Entry::follow_on || is_follow_up() ||
                         (job.is_borrowed && job.lender != nullptr) ||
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
  if (!job.is_step) arm_stops(job);  // A step's were armed when it was chained.
  arm_max_wait(job);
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

bool PoolCore::try_place_locked(Job& job) noexcept {
  if (!is_delayed(job)) return try_admit_locked(job);
  if (!try_enter_waiting()) return false;
  delay_locked(job);
  return true;
}

/// Admits the job if those parked before it have been, and there is room. Else parks it if asked.
bool PoolCore::try_admit_in_turn(Job& job, bool park) noexcept {
  {
    Section section(*this);
    if (job.lender == nullptr || is_delayed(job)) {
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
  start_lent(job, job.is_borrowed);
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
  overflows_.fetch_add(1, relaxed);
  const WhenFull when_full =
      job.extras != nullptr && job.extras->when_full ? *job.extras->when_full : rules()->when_full;
  WhenFull::Policy policy = entry == Entry::follow_on ? WhenFull::wait : when_full.policy();
  // A coroutine or a continuation has no thread to offer, and a daemon would never give it back.
  if (policy == WhenFull::caller_runs &&
      (entry == Entry::awaited || job.is_step || is_daemon(job))) {
    policy = WhenFull::wait;
  }
  if (job.is_step && policy != WhenFull::wait) policy = WhenFull::reject;

  switch (policy) {
    case WhenFull::wait:
      return park(job, entry, follow_up);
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
          Section section(*this);
          enqueue_locked(job);  // On the place of the dropped one.
          section.settle();
        }
        discard(*oldest, Status::rejected, "it is full, and dropped its oldest job");
        return Status::ok;
      }
      if (try_admit_in_turn(job, false)) return Status::ok;
      break;
    case WhenFull::hand_over: {
      if (job.is_borrowed || when_full.handler() == nullptr) break;
      UnstartedJob unstarted(Ref<Job>::share(&job));
      if (!job.pool_owner) job.pool_owner = share();
      job.is_accounted_for = true;
      end(job, Status::rejected, error_for(job, Status::rejected, is_full), Remains::keep);
      call_hook(services().reporter, name(), "when_full",
                [&] { (*when_full.handler())(std::move(unstarted)); });
      return Status::rejected;
    }
    case WhenFull::reject:
      break;
  }
  return refuse(job, Status::rejected, is_full);
}

Status PoolCore::park(Job& job, Entry entry, bool follow_up) {
  if (is_delayed(job) && waiting_.limit() == 0) return refuse(job, Status::rejected, cannot_delay);
  if (entry == Entry::immediate && this_thread.role != Role::outside) {
    return refuse(job, Status::rejected,
                  "it is full, and the runtime's own threads do not wait: co_await admit");
  }
  JobExtras& extras = extras_of(job);
  extras.is_follow_up = follow_up;
  extras.submitter_waits = !job.is_step && !job.is_borrowed;
  extras.was_parked = extras.submitter_waits;
  if (Job* submitter = extras.was_parked ? enclosing_job() : nullptr) {
    if (const Job& holder = place_holder(*submitter); holder.has_place) extras.stalls = &holder;
  }
  try_admit_in_turn(job, true);
  if (!follow_up && state() != State::running) begin_drain();
  if (extras.stalls != nullptr && every_place_is_stalled()) {
    withdraw(job, Status::rejected, "it is full, and each of its active jobs waits for room in it");
  }
  return Status::ok;
}

/// If so, nothing can start, and so no room can come.
bool PoolCore::every_place_is_stalled() const noexcept {
  const auto places = static_cast<std::size_t>(active_.limit());
  if (parked_count_.load(relaxed) < places) return false;
  try {
    std::unordered_set<const Job*> stalled;
    const Locked locked(lock_);
    for (Job* job = parked_.front(); job != nullptr; job = parked_.after(*job)) {
      if (job->extras->stalls != nullptr) stalled.insert(job->extras->stalls);
    }
    return stalled.size() >= places;
  } catch (const std::bad_alloc&) {
    return true;
  }
}

Status PoolCore::refuse(Job& job, Status status, const char* why) noexcept {
  if (!job.has_future && !job.is_borrowed) job.is_accounted_for = true;  // `post` returns it.
  if (job.is_step) {
    const Locked locked(lock_);  // From here on `lend` leaves it alone.
    job.phase.store(Phase::started, seq_cst);
  }
  discard(job, status, why);
  return status;
}

}  // namespace bulkhead::detail
