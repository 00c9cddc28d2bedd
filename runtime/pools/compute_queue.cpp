#include "runtime/pools/compute_queue.hpp"

#include <algorithm>

namespace bulkhead::detail {

Runnable* ComputeQueue::WorkerIntake::take_started(Affinity affinity) noexcept {
  Runnable* runnable = queue_.started(affinity).pop();
  if (runnable == nullptr) return nullptr;
  // Of these jobs, only one that was handed off has a permit of its own.
  this_thread.holds_slot = static_cast<Job*>(runnable)->permit == PermitKind::owned;
  return runnable;
}

Runnable* ComputeQueue::WorkerIntake::take_queued(Affinity affinity) noexcept {
  if (!queue_.backlog_.has_work(affinity) || !queue_.permits_.try_take()) return nullptr;
  Job* job = queue_.backlog_.pop(affinity, backlog_turn_++);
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
Runnable* ComputeQueue::WorkerIntake::take(Affinity affinity) noexcept {
  const bool queued_first = ++turn_ % 4 == 0;
  Runnable* runnable = queued_first ? take_queued(affinity) : nullptr;
  if (runnable == nullptr) runnable = take_started(affinity);
  return runnable != nullptr || queued_first ? runnable : take_queued(affinity);
}

bool ComputeQueue::WorkerIntake::has_work(Affinity affinity) const noexcept {
  return !queue_.started(affinity).empty() ||
         (queue_.backlog_.has_work(affinity) && queue_.permits_.is_any_free());
}

ComputeQueue::ComputeQueue(Scheduler& scheduler, Placer& placer, Admission& admission,
                           Permits& permits)
    : scheduler_(scheduler), admission_(admission), permits_(permits), backlog_(scheduler, placer) {
  for (std::size_t i = 0; i < scheduler.node_count(); ++i) {
    nodes_.push_back(make_placed<NodeQueues>(placer, scheduler.node(i).memory));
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

void ComputeQueue::requeue(Job& job) noexcept {
  const Affinity affinity = job.affinity;
  backlog_.push(job);
  scheduler_.announce(scheduler_.node(affinity.node), affinity.strict);
}

void ComputeQueue::start(Job& job) noexcept {
  const Affinity affinity = job.affinity;
  started(affinity).push(job);
  scheduler_.announce(scheduler_.node(affinity.node), affinity.strict);
}

void ComputeQueue::for_each(const std::function<void(Job&)>& visit) { backlog_.for_each(visit); }

bool ComputeQueue::has_started_jobs() const noexcept {
  return std::ranges::any_of(nodes_, [](const Placed<NodeQueues>& node) {
    return !std::ranges::all_of(node->by_strictness, &StartedJobs::empty);
  });
}

Pace ComputeQueue::pace() const noexcept {
  const auto* worker = static_cast<const Worker*>(this_thread.queues);
  const auto threads = static_cast<std::int64_t>(scheduler_.size());
  if (worker == nullptr) return {threads};  // Under `caller_runs`.
  return {threads, worker->counters.resumption_waits.latest()};
}

void ComputeQueue::on_free_permit() noexcept {
  for (std::size_t index = 0; index < scheduler_.node_count(); ++index) {
    Node& node = scheduler_.node(index);
    for (const bool strict : {false, true}) {
      if (backlog_.has_work({node.index, strict})) scheduler_.announce(node, strict);
    }
  }
}

void ComputeQueue::tidy() noexcept {
  constexpr std::int64_t slack = 64;
  backlog_.sweep(slack + admission_.queued());
}

}  // namespace bulkhead::detail
