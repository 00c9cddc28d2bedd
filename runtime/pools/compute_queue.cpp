#include "runtime/pools/compute_queue.hpp"

#include <algorithm>
#include <utility>

#include "bulkhead/detail/base/rough_ticks.hpp"

namespace bulkhead::detail {

/// The inlet and the worker's run queue take turns.
Runnable* ComputeQueue::WorkerIntake::take_started(Inlet inlet) noexcept {
  Worker* own = own_at(inlet);
  if (!queue_.has_started(inlet, own)) return nullptr;
  was_inlets_turn_ =
      !was_inlets_turn_ || own == nullptr || own->run_queues.empty(WorkKind::started_job);
  Runnable* runnable = was_inlets_turn_ ? queue_.started(inlet).pop() : nullptr;
  if (runnable == nullptr && own != nullptr) runnable = own->run_queues.pop(WorkKind::started_job);
  if (runnable == nullptr) return nullptr;
  // Of these jobs, only one that was handed off has a permit of its own.
  this_thread.holds_slot = static_cast<Job*>(runnable)->permit == PermitKind::owned;
  return runnable;
}

Runnable* ComputeQueue::WorkerIntake::take_queued(Inlet inlet) noexcept {
  Worker* own = own_at(inlet);
  if (!queue_.backlog_.has_work(inlet, own) || !queue_.permits_.try_take()) return nullptr;
  Job* job = queue_.backlog_.pop(inlet, own, backlog_turns_);
  if (job != nullptr) {
    Permits::grant(*job);
    queue_.admission_.give_room_back();
  } else if (queue_.permits_.give_back()) {
    queue_.on_free_permit();
  }
  queue_.admission_.admit_parked();
  return job;
}

/// Jobs that others wait for go first on three turns in four, so that started work ends.
Runnable* ComputeQueue::WorkerIntake::take(Inlet inlet) noexcept {
  const bool queued_first = ++turn_ % 4 == 0;
  Runnable* runnable = queued_first ? take_queued(inlet) : nullptr;
  if (runnable == nullptr) runnable = take_started(inlet);
  return runnable != nullptr || queued_first ? runnable : take_queued(inlet);
}

[[gnu::flatten]] bool ComputeQueue::WorkerIntake::has_work(Inlet inlet) const noexcept {
  const Worker* own = own_at(inlet);
  return queue_.has_started(inlet, own) ||
         (queue_.backlog_.has_work(inlet, own) && queue_.permits_.is_any_free());
}

void ComputeQueue::WorkerIntake::note_idle() noexcept {
  closer_.catch_up();
  if (stream_pause_.is_due(std::exchange(backlog_turns_.from_inlets, 0), rough_ticks())) {
    pause_for(StreamPause::length);
  }
}

ComputeQueue::ComputeQueue(Scheduler& scheduler, Admission& admission, Permits& permits)
    : scheduler_(scheduler), admission_(admission), permits_(permits), backlog_(scheduler) {
  for (std::size_t i = 0; i < scheduler.node_count(); ++i) {
    started_.emplace_back(scheduler.node(i).inlet_count());
  }
}

bool ComputeQueue::try_admit(Job& job) noexcept {
  if (!admission_.try_take_room()) return admission_.capacity() == 0 && try_hand_off(job);
  requeue(job);
  return true;
}

bool ComputeQueue::try_hand_off(Job& job) noexcept {
  {
    const Locked locked(slots_lock_);
    if (taken_slots_ >= scheduler_.size() || !permits_.try_take()) return false;
    ++taken_slots_;
  }
  Permits::grant(job);
  job.state.claim();
  start(job);
  return true;
}

void ComputeQueue::release_thread_slot() noexcept {
  BULKHEAD_ASSERT(this_thread.holds_slot);
  this_thread.holds_slot = false;
  {
    const Locked locked(slots_lock_);
    --taken_slots_;
  }
  admission_.admit_parked();
}

void ComputeQueue::start(Job& job) noexcept {
  Worker* own = scheduler_.keeper_of(job.affinity);
  if (own != nullptr && own->try_keep(WorkKind::started_job, job)) return;
  const Inlet inlet = scheduler_.inlet_for(job.affinity);
  started(inlet).push(job);
  scheduler_.announce(inlet);
}

void ComputeQueue::for_each(const std::function<void(Job&)>& visit) { backlog_.for_each(visit); }

bool ComputeQueue::has_started_jobs() const noexcept {
  for (std::size_t index = 0; index < started_.size(); ++index) {
    if (!std::ranges::all_of(started_[index], &StartedJobs::empty)) return true;
    for (const Worker* worker : scheduler_.node(index).workers()) {
      if (has_started(worker->home(), worker)) return true;
    }
  }
  return false;
}

/// Only the jobs that this worker would take next count, since the rest are other threads' lines.
bool ComputeQueue::do_others_wait() const noexcept {
  const Worker* own = scheduler_.own_worker();
  if (own == nullptr)
    return admission_.queued() != 0 || has_started_jobs();  // Under `caller_runs`.
  const bool is_any_live = backlog_.tombstones() == 0 || admission_.queued() != 0;
  const auto has_any = [&](Inlet inlet) {
    return has_started(inlet, own) || (is_any_live && backlog_.has_work(inlet, own));
  };
  const std::uint16_t node = own->home().node;
  return has_any(own->home()) || has_any({node, Inlet::first}) || has_any({node, Inlet::strict});
}

Pace ComputeQueue::pace() const noexcept {
  const auto* worker = static_cast<const Worker*>(this_thread.queues);
  const auto threads = static_cast<std::int64_t>(scheduler_.size());
  if (worker == nullptr) return {threads};  // Under `caller_runs`.
  return {threads, worker->counters.resumption_waits.latest()};
}

void ComputeQueue::tidy() noexcept {
  constexpr std::int64_t slack = 64;
  const std::int64_t spare = backlog_.tombstones() - slack;
  if (spare > 0 && spare > admission_.queued()) backlog_.sweep();
}

}  // namespace bulkhead::detail
