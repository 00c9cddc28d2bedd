#include "runtime/pools/backlog.hpp"

namespace bulkhead::detail {

Backlog::Backlog(Scheduler& scheduler, Placer& placer) {
  for (std::size_t i = 0; i < scheduler.node_count(); ++i) {
    nodes_.push_back(make_placed<NodeQueues>(placer, scheduler.node(i).memory));
  }
}

void Backlog::push(Job& job) noexcept {
  const std::size_t index = queue_index(job.affinity.strict, job.priority);
  Jobs& queue = nodes_[job.affinity.node]->all[index];
  // Before the push, so that a worker's last look skips no queue that holds a job.
  if (!is_used(index)) used_.fetch_or(1U << index, seq_cst);
  // Only a job with extras can be stopped while it is being submitted.
  job.extras != nullptr ? job.state.enqueue() : job.state.enqueue_unshared();
  queue.push(job);
}

bool Backlog::has_work(Affinity affinity) const noexcept {
  for (unsigned priority = 0; priority < priority_count; ++priority) {
    const std::size_t index = queue_index(affinity.strict, priority);
    if (is_used(index) && !nodes_[affinity.node]->all[index].empty()) return true;
  }
  return false;
}

Job* Backlog::pop_live(Jobs& queue) noexcept {
  while (Job* job = queue.pop()) {
    if (job->state.try_claim()) return job;
    tombstones_.fetch_sub(1, relaxed);
    job->drop();
  }
  return nullptr;
}

Job* Backlog::pop(Affinity affinity, unsigned turn) noexcept {
  for (const unsigned priority : priority_order(turn)) {
    const std::size_t index = queue_index(affinity.strict, priority);
    if (!is_used(index)) continue;
    if (Job* job = pop_live(nodes_[affinity.node]->all[index])) return job;
  }
  return nullptr;
}

Job* Backlog::pop_oldest() noexcept {
  for (unsigned priority = priority_count; priority-- > 0;) {
    for (const Placed<NodeQueues>& node : nodes_) {
      for (const bool strict : {false, true}) {
        Jobs& queue = node->all[queue_index(strict, priority)];
        while (!queue.empty()) {
          if (Job* job = pop_live(queue)) return job;
        }
      }
    }
  }
  return nullptr;
}

bool Backlog::take_back(Job& job) noexcept {
  job.retain();  // For the queue, which may give it up the moment the phase changes.
  if (!job.state.try_claim()) {
    job.drop();
    return false;
  }
  tombstones_.fetch_add(1, relaxed);
  return true;
}

void Backlog::for_each(const std::function<void(Job&)>& visit) {
  std::exception_ptr failure;
  const auto look_at = [&](Job& job) {
    try {
      if (!failure && job.state.is(Phase::queued)) visit(job);
    } catch (...) {
      failure = std::current_exception();
    }
    return false;
  };
  Fifo<Job, &Job::next_queued> none;
  for (const Placed<NodeQueues>& node : nodes_) {
    for (Jobs& queue : node->all) queue.sweep(look_at, none);
  }
  if (failure) std::rethrow_exception(failure);
}

void Backlog::sweep(std::int64_t spare) noexcept {
  if (tombstones_.load(relaxed) <= spare) return;
  Fifo<Job, &Job::next_queued> dead;
  for (const Placed<NodeQueues>& node : nodes_) {
    for (Jobs& queue : node->all) {
      queue.sweep([](const Job& job) { return !job.state.is(Phase::queued); }, dead);
    }
  }
  while (Job* job = dead.pop_front()) {
    tombstones_.fetch_sub(1, relaxed);
    job->drop();
  }
}

}  // namespace bulkhead::detail
