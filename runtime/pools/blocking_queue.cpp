#include "runtime/pools/blocking_queue.hpp"

#include <algorithm>

#include "runtime/jobs/blocked_waiters.hpp"
#include "runtime/pools/stepwise_walk.hpp"
#include "runtime/scheduler/observed_turn.hpp"
#include "runtime/scheduler/trampoline.hpp"
#include "runtime/scheduler/turn_timer.hpp"

namespace bulkhead::detail {

constinit thread_local BlockingQueue::Lingerer BlockingQueue::this_lingerer_;

void BlockingQueue::serve(Runnable& runnable) noexcept {
  for (Runnable* next = &runnable; next != nullptr; next = linger()) {
    this_lingerer_.may_offer = true;
    run_turn(*next);
  }
}

/// The thread's next work, if it has made an offer and that is taken up. Otherwise its slot is
/// free.
Runnable* BlockingQueue::linger() noexcept {
  Lingering::Cell* offer = std::exchange(this_lingerer_.offer, nullptr);
  if (offer == nullptr) return nullptr;
  ThreadRecord::own()->rest();
  this_lingerer_.spin.until([&] { return Lingering::is_answered(*offer) || is_slot_wanted(); });
  // A giver that finds the offer withdrawn comes by the lock, and must find the slot free.
  std::unique_lock locked(lock_, std::defer_lock);
  if (!Lingering::is_answered(*offer)) locked.lock();
  Runnable* next = Lingering::leave(*offer);
  if (next == nullptr) free_slot(std::move(locked));
  ThreadRecord::own()->work();
  return next;
}

void BlockingQueue::run_turn(Runnable& runnable) noexcept {
  observe_turn(environment_.services().probes, {ThreadRecord::own(), runnable.scope, &runnable},
               [&] {
                 resumption_waits.record(runnable, environment_.timers());
                 const TurnTimer timer(job_in(runnable.scope), environment_.timers());
                 this_thread.holds_slot = true;
                 execute(runnable);
                 if (this_thread.holds_slot) release_thread_slot();
               });
}

void BlockingQueue::set_limits(ElasticThreads::Limits limits, Growth growth) noexcept {
  const Locked locked(lock_);
  limits_ = limits;
  growth_ = growth;
  threads_.set_limits(limits);
}

std::size_t BlockingQueue::max_threads() const noexcept {
  const Locked locked(lock_);
  return limits_.max;
}

bool BlockingQueue::is_every_slot_taken() const noexcept {
  const Locked locked(lock_);
  return taken_slots_ >= limits_.max;
}

std::size_t BlockingQueue::slots_before_queueing() const noexcept {
  if (growth_ == Growth::before_queueing) return limits_.max;
  return std::clamp<std::size_t>(std::max(limits_.min, threads_.size()), 1, limits_.max);
}

bool BlockingQueue::has_queued() const noexcept {
  return !std::ranges::all_of(queued_, &JobList::empty);
}

bool BlockingQueue::try_run_front(RunnableFifo& fifo, std::size_t slots) noexcept {
  return !fifo.empty() && try_run(*fifo.front(), slots, [&] { fifo.pop_front(); });
}

bool BlockingQueue::try_begin(Job& job, std::size_t slots) noexcept {
  if (taken_slots_ > slots || !permits_.try_take()) return false;
  const bool runs = try_run(job, slots, [&] {
    Permits::grant(job);
    job.state.claim();
  });
  // Whoever was refused this one meanwhile comes by the lock, and tries again.
  if (!runs) static_cast<void>(permits_.give_back());
  return runs;
}

bool BlockingQueue::try_begin_queued() noexcept {
  for (const unsigned priority : priority_order(turn_)) {
    Job* job = queued_[priority].pop_front();
    if (job == nullptr) continue;
    if (!try_begin(*job, slots_before_queueing())) {
      queued_[priority].push_front(*job);
      return false;
    }
    admission_.give_room_back();
    ++turn_;
    return true;
  }
  return false;
}

/// Guests go first, since they free threads. Then started work and new jobs take turns, so that
/// neither can starve the other. If it may begin new jobs, `admit_parked` must follow.
void BlockingQueue::deal(NewJobs new_jobs) noexcept {
  deal_to_guests();
  for (;;) {
    if (started_first_ && try_run_front(started_, limits_.max)) {
      started_first_ = false;
    } else if (new_jobs == NewJobs::too && try_begin_queued()) {
      started_first_ = true;
    } else if (!try_run_front(started_, limits_.max)) {
      break;
    }
  }
  has_started_.store(!started_.empty(), relaxed);
  if (taken_slots_ < limits_.max) resumption_waits.end_backlog();
  note_whether_slot_is_wanted();
}

void BlockingQueue::note_whether_slot_is_wanted() noexcept {
  const bool is_wanted =
      has_queued() || !started_.empty() || !blocked_.empty() || taken_slots_ > limits_.max;
  if (is_wanted != is_slot_wanted_.load(relaxed)) is_slot_wanted_.store(is_wanted, relaxed);
}

bool BlockingQueue::try_begin_on_lingerer(Job& job) noexcept {
  Lingering::Cell* cell = lingering_.try_reserve(own_shard());
  if (cell == nullptr) return false;
  const bool begins = permits_.try_take();
  if (begins) {
    Permits::grant(job);
    job.state.claim();
  }
  Lingering::give(*cell, begins ? &job : nullptr);
  return begins;
}

bool BlockingQueue::try_admit(Job& job) noexcept {
  if (!is_slot_wanted() && try_begin_on_lingerer(job)) return true;
  const Locked locked(lock_);
  if (!has_queued() && try_begin(job, slots_before_queueing())) return true;
  if (!admission_.try_take_room()) {
    const bool is_first = !has_queued() && started_.empty() && taken_slots_ <= limits_.max;
    if ((is_first && try_begin_on_lingerer(job)) || try_begin(job, limits_.max)) return true;
    poke_if_stuck();  // A job that a blocked thread needs may have been parked.
    return false;
  }
  job.state.enqueue();
  queued_[job.priority].push_back(job);
  note_whether_slot_is_wanted();
  if (BlockedWaiters::version(job) != 0) poke_if_stuck();  // Else no blocked thread needs it yet.
  return true;
}

void BlockingQueue::requeue(Job& job) noexcept {
  {
    const Locked locked(lock_);
    job.state.enqueue();
    queued_[job.priority].push_back(job);
    deal(NewJobs::too);
  }
  admission_.admit_parked();
}

void BlockingQueue::on_free_permit() noexcept {
  const Locked locked(lock_);
  deal(NewJobs::too);
}

void BlockingQueue::release_thread_slot() noexcept {
  BULKHEAD_ASSERT(this_thread.holds_slot);
  this_thread.holds_slot = false;
  Lingerer& self = this_lingerer_;
  if (self.may_offer && !is_slot_wanted() && self.spin.is_worth_it()) {
    self.offer = lingering_.try_offer(own_shard());
  }
  if (self.offer == nullptr) free_slot({lock_, std::defer_lock});
}

void BlockingQueue::free_slot(std::unique_lock<Lock> locked) noexcept {
  threads_.about_to_finish();
  if (!locked) locked.lock();
  --taken_slots_;
  deal(NewJobs::too);
  poke_if_stuck();
  locked.unlock();
  admission_.admit_parked();
}

void BlockingQueue::start(Job& job) noexcept {
  const Locked locked(lock_);
  add_started(job);
  deal(NewJobs::no);
  poke_if_stuck();
}

void BlockingQueue::schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept {
  const Locked locked(lock_);
  for (Runnable* runnable : batch) {
    environment_.services().probes.note_resumption(*runnable);
    ResumptionWaits::stamp(*runnable, environment_.timers());
    add_started(*runnable);
  }
  deal(NewJobs::no);
  poke_if_stuck();
}

bool BlockingQueue::take_back(Job& job) noexcept {
  const Locked locked(lock_);
  if (!job.state.try_claim()) return false;
  queued_[job.priority].remove(job);
  return true;
}

Job* BlockingQueue::take_oldest() noexcept {
  const Locked locked(lock_);
  for (unsigned priority = priority_count; priority-- > 0;) {
    if (Job* job = queued_[priority].pop_front()) {
      job->state.claim();
      return job;
    }
  }
  return nullptr;
}

void BlockingQueue::for_each(const std::function<void(Job&)>& visit) {
  const auto length = static_cast<std::size_t>(std::max<std::int64_t>(admission_.queued(), 0));
  for (const JobList& list : queued_) walk_stepwise(lock_, list, Phase::queued, length, visit);
}

}  // namespace bulkhead::detail
