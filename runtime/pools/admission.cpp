#include "runtime/pools/admission.hpp"

#include <utility>

#include "runtime/jobs/job_extras.hpp"
#include "runtime/pools/permits.hpp"
#include "runtime/pools/stepwise_walk.hpp"
#include "runtime/pools/ticket.hpp"

namespace bulkhead::detail {

Admission::Section::~Section() {
  self_.lock_.unlock();
  while (Runnable* ticket = tickets_.pop_front()) {
    Ref<Ticket>::adopt(static_cast<Ticket*>(ticket))->punch(Status::ok);
  }
}

void Admission::Section::admit_parked() noexcept {
  while (Job* job = self_.parked_.pop_front()) {
    // Once it is in, the job is no longer ours, so all is made ready and undone on failure.
    Ref<Completion> ticket = std::move(job->extras->ticket);
    if (!self_.queue_->try_admit(*job)) {
      job->extras->ticket = std::move(ticket);
      return self_.parked_.push_front(*job);
    }
    self_.parked_count_.fetch_sub(1, relaxed);
    self_.set_parked(ticket, false);
    punch(std::move(ticket));
  }
}

void Admission::Section::punch(Ref<Completion> ticket) noexcept {
  if (ticket) tickets_.push_back(static_cast<Ticket&>(*ticket.leak()));
}

void Admission::unlist(Job& job) noexcept {
  const bool is_parked = job.state.is(Phase::parked);
  BULKHEAD_ASSERT(is_parked || job.state.is(Phase::delayed));
  (is_parked ? parked_ : delayed_).remove(job);
  (is_parked ? parked_count_ : delayed_count_).fetch_sub(1, relaxed);
  set_parked(job.extras->ticket, false);
}

void Admission::claim(Job& job) noexcept {
  unlist(job);
  job.state.claim();
}

void Admission::set_parked(const Ref<Completion>& if_any, bool is_parked) noexcept {
  if (!if_any) return;
  auto& ticket = static_cast<Ticket&>(*if_any);
  ticket.is_parked = is_parked;
  if (ticket.stalls == nullptr) return;
  std::uint32_t& waits = ticket.stalls->waits_for_room;
  if (is_parked && waits++ == 0) ++stalled_permits_;
  if (!is_parked && --waits == 0) --stalled_permits_;
}

void Admission::let_submitter_go(Ticket& ticket) noexcept {
  Section section(*this);
  if (!ticket.is_parked) return;
  set_parked(ticket.job.extras->ticket, false);
  section.punch(std::move(ticket.job.extras->ticket));
}

Ref<Job> Admission::parked_job(const Ticket& ticket) const noexcept {
  const Locked locked(lock_);
  return Ref<Job>::share(ticket.is_parked ? &ticket.job : nullptr);
}

void Admission::park(Job& job) noexcept {
  job.state.park();
  parked_.push_back(job);
  set_parked(job.extras->ticket, true);
  parked_count_.fetch_add(1, seq_cst);
}

/// Delayed jobs are bounded apart from the queue, so that they keep no due job out.
Admission::Outcome Admission::delay(Job& job, Patience patience) noexcept {
  if (patience == Patience::none && std::cmp_greater_equal(delayed(), capacity())) {
    overflows_.fetch_add(1, relaxed);
    return Outcome::full;
  }
  if (patience == Patience::up_to_ceiling && delayed() >= ceiling_) return Outcome::past_ceiling;
  job.state.delay();
  delayed_.push_back(job);
  const auto waiting =
      queued() + static_cast<std::int64_t>(delayed_count_.fetch_add(1, relaxed)) + 1;
  most_with_delayed_.store(std::max(most_with_delayed_.load(relaxed), waiting), relaxed);
  return Outcome::admitted;
}

Admission::Outcome Admission::admit(Job& job, Patience patience) noexcept {
  BULKHEAD_ASSERT(job.state.is(Phase::created));
  BULKHEAD_ASSERT(patience == Patience::none || job.extras != nullptr);
  Section section(*this);
  if (job.extras != nullptr && !job.extras->is_due) return delay(job, patience);
  if (!Permits::is_wanted(job)) {
    job.state.claim();
    return Outcome::claimed;
  }
  section.admit_parked();
  if (patience == Patience::none) {
    if (parked_.empty() && queue_->try_admit(job)) return Outcome::admitted;
    overflows_.fetch_add(1, relaxed);
    return Outcome::full;
  }
  if (patience == Patience::up_to_ceiling && parked() >= ceiling_) return Outcome::past_ceiling;
  park(job);
  section.admit_parked();
  if (parked_.empty()) return Outcome::admitted;
  overflows_.fetch_add(1, relaxed);
  return Outcome::parked;
}

Job* Admission::replace_oldest(Job& job) noexcept {
  Job* oldest = queue_->take_oldest();
  if (oldest != nullptr) queue_->requeue(job);
  return oldest;
}

void Admission::claim_unadmitted(Job& job) noexcept {
  // Only the lock keeps `inherit` and `end_delay` from a job that they can reach.
  if (job.extras == nullptr && job.entry != Entry::batch_item) return job.state.claim();
  const Locked locked(lock_);
  job.state.claim();
}

bool Admission::end_delay(Job& job) noexcept {
  Section section(*this);
  job.extras->is_due = true;
  if (!job.state.is(Phase::delayed)) return false;
  if (!Permits::is_wanted(job)) {
    claim(job);
    return true;
  }
  unlist(job);
  park(job);
  section.admit_parked();
  return false;
}

bool Admission::take(Job& job) noexcept {
  Phase phase = job.state.phase();
  if (phase == Phase::parked || phase == Phase::delayed) {
    const Locked locked(lock_);
    phase = job.state.phase();
    if (phase == Phase::parked || phase == Phase::delayed) {
      claim(job);
      return true;
    }
  }
  if (phase != Phase::queued || !queue_->take_back(job)) return false;
  give_room_back();
  admit_parked();
  return true;
}

JobList Admission::take_if(const std::function<bool(const Job&)>& chosen) noexcept {
  JobList taken;
  const Locked locked(lock_);
  for (JobList* list : {&delayed_, &parked_}) {
    for (Job *job = list->front(), *next = nullptr; job != nullptr; job = next) {
      next = list->after(*job);
      if (!chosen(*job)) continue;
      claim(*job);
      taken.push_back(*job);
    }
  }
  return taken;
}

Admission::Inheritance Admission::inherit(Job& job, Job* waiter) noexcept {
  if (job.state.phase() < Phase::queued) {
    Section section(*this);
    if (const Phase phase = job.state.phase(); phase < Phase::queued) {
      Permits::inherit(job, waiter);
      if (phase != Phase::parked) return Inheritance::deferred;
      claim(job);
      section.punch(std::move(job.extras->ticket));
      return Inheritance::claimed;
    }
  }
  if (!take(job)) return Inheritance::too_late;
  Permits::inherit(job, waiter);
  return Inheritance::claimed;
}

std::size_t Admission::stalled_permits() const noexcept {
  const Locked locked(lock_);
  return stalled_permits_;
}

void Admission::for_each(const std::function<void(Job&)>& visit) const {
  walk_stepwise(lock_, delayed_, Phase::delayed, delayed(), visit);
  walk_stepwise(lock_, parked_, Phase::parked, parked(), visit);
}

}  // namespace bulkhead::detail
