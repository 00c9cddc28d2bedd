#include "runtime/pools/backlog.hpp"

#include <algorithm>
#include <utility>

#include "runtime/pools/stepwise_walk.hpp"

namespace bulkhead::detail {

Backlog::Backlog(Scheduler& scheduler) : scheduler_(scheduler) {
  for (std::size_t i = 0; i < scheduler.node_count(); ++i) {
    nodes_.emplace_back(ranked_queues + scheduler.node(i).inlet_count());
  }
}

void Backlog::push(Job& job) noexcept {
  const Affinity affinity = job.affinity;
  const unsigned priority = job.priority;
  // A job that has waited for room or for its time must not overtake those that came in before it.
  const bool is_in_order = keeps_order_.load(relaxed) || !job.state.is(Phase::created);
  // Before the push, so that a worker's last look skips no queue that holds a job.
  if (priority != normal && !is_ranked_.load(seq_cst)) is_ranked_.store(true, seq_cst);
  // Only a job with extras can be stopped while it is being submitted.
  job.extras != nullptr ? job.state.enqueue() : job.state.enqueue_unshared();
  // A lone worker has nobody to get in the way of, and one queue keeps the order exact.
  if (priority == normal && !is_in_order && scheduler_.size() > 1) {
    Worker* own = scheduler_.keeper_of(affinity);
    if (own != nullptr && own->try_keep(WorkKind::queued_job, job, seq_cst)) return;
  }
  const Inlet inlet =
      is_in_order && !affinity.strict ? Inlet{affinity.node} : scheduler_.inlet_for(affinity);
  queue(inlet, priority).push(job);
  scheduler_.announce(inlet);
}

/// False for a tombstone, which is then freed.
bool Backlog::claim(Job& popped) noexcept {
  if (popped.state.try_claim()) return true;
  tombstones_.fetch_sub(1, relaxed);
  popped.drop();
  return false;
}

Job* Backlog::pop_live(Jobs& jobs) noexcept {
  while (Job* job = jobs.pop()) {
    if (claim(*job)) return job;
  }
  return nullptr;
}

Job* Backlog::pop_live(Worker& worker) noexcept {
  while (auto* job = static_cast<Job*>(worker.run_queues.pop(WorkKind::queued_job))) {
    if (claim(*job)) return job;
  }
  return nullptr;
}

Job* Backlog::pop_normal(Inlet inlet, Worker* own, Turns& turns) noexcept {
  Job* job = own != nullptr && turns.was_inlets ? pop_live(*own) : nullptr;
  if (job == nullptr) {
    job = pop_live(queue(inlet, normal));
    if (job != nullptr) ++turns.from_inlets;
  }
  if (job == nullptr && own != nullptr) job = pop_live(*own);
  turns.was_inlets = !turns.was_inlets;
  if (job != nullptr || inlet.is_strict() || !has_ranked(inlet)) return job;
  // The priorities get their shares of the turns wherever on the node the normal jobs wait.
  const Node& node = scheduler_.node(inlet.node);
  node.any_inlet(false, turns.of_priorities,
                 [&](Inlet other) { return (job = pop_live(queue(other, normal))) != nullptr; });
  for (Worker* worker : node.workers()) {
    if (job == nullptr) job = pop_live(*worker);
  }
  return job;
}

Job* Backlog::pop(Inlet inlet, Worker* own, Turns& turns) noexcept {
  const unsigned turn = turns.of_priorities++;
  if (!is_ranked_.load(relaxed)) return pop_normal(inlet, own, turns);
  for (const unsigned priority : priority_order(turn)) {
    Job* job =
        priority == normal ? pop_normal(inlet, own, turns) : pop_live(queue(inlet, priority));
    if (job != nullptr) return job;
  }
  return nullptr;
}

/// Moves the jobs in the workers' run queues to their inlets, which can be swept. The lock keeps
/// one caller from missing a job that another is moving. A thief may carry jobs to a worker that
/// has been passed, so it goes round again while it finds any, but a busy pool always has more.
void Backlog::gather() noexcept {
  constexpr int most_rounds = 4;
  const Locked locked(gathering_);
  bool has_moved = true;
  for (int round = 0; round < most_rounds && std::exchange(has_moved, false); ++round) {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      for (Worker* worker : scheduler_.node(index).workers()) has_moved |= gather_from(*worker);
    }
  }
}

bool Backlog::gather_from(Worker& worker) noexcept {
  const std::uint64_t length = worker.run_queues.look_up_to(WorkKind::queued_job).length;
  std::uint64_t moved = 0;
  for (; moved < length; ++moved) {
    Runnable* job = worker.run_queues.pop(WorkKind::queued_job);
    if (job == nullptr) break;
    queue(worker.home(), normal).push(static_cast<Job&>(*job));
    scheduler_.announce(worker.home());
  }
  return moved != 0;
}

Job* Backlog::pop_oldest() noexcept {
  gather();
  for (unsigned priority = priority_count; priority-- > 0;) {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      Job* job = nullptr;
      const auto pop_at = [&](Inlet inlet) {
        Jobs& jobs = queue(inlet, priority);
        while (job == nullptr && !jobs.empty()) job = pop_live(jobs);
        return job != nullptr;
      };
      const Node& node = scheduler_.node(index);
      if (node.any_inlet(false, 0, pop_at) || node.any_inlet(true, 0, pop_at)) return job;
    }
  }
  return nullptr;
}

bool Backlog::take_back(Job& job) noexcept {
  // A job that is awaited as soon as it is submitted needs no tombstone.
  Worker* own = scheduler_.own_worker();
  if (own != nullptr && own->run_queues.pop(WorkKind::queued_job, &job) != nullptr)
    return claim(job);
  job.retain();  // For the queue, which may give it up the moment the phase changes.
  if (!job.state.try_claim()) {
    job.drop();
    return false;
  }
  tombstones_.fetch_add(1, relaxed);
  return true;
}

void Backlog::announce() noexcept {
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    const Node& node = scheduler_.node(index);
    const auto announce_any = [&](Inlet inlet, const Worker* own = nullptr) {
      const bool waits = has_work(inlet, own);
      if (waits) scheduler_.announce(inlet);
      return waits;
    };
    node.any_inlet(true, 0, announce_any);
    if (node.any_inlet(false, 0, announce_any)) continue;
    for (const Worker* worker : node.workers()) {
      if (announce_any(worker->home(), worker)) break;
    }
  }
}

void Backlog::for_each(const std::function<void(Job&)>& visit) {
  std::exception_ptr failure;
  const auto look_at = [&](Job& job) {
    try {
      if (!failure && job.state.is(Phase::queued)) visit(job);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  gather();
  const Locked locked(walking_);
  for (std::vector<Jobs>& queues : nodes_) {
    for (Jobs& jobs : queues) jobs.walk(jobs_per_step, look_at, pause_between_steps);
  }
  if (failure) std::rethrow_exception(failure);
}

void Backlog::sweep() noexcept {
  gather();
  Fifo<Job, &Job::next_queued> dead;
  for (std::vector<Jobs>& queues : nodes_) {
    for (Jobs& jobs : queues) {
      jobs.sweep([](const Job& job) { return !job.state.is(Phase::queued); }, dead);
    }
  }
  while (Job* job = dead.pop_front()) {
    tombstones_.fetch_sub(1, relaxed);
    job->drop();
  }
}

}  // namespace bulkhead::detail
