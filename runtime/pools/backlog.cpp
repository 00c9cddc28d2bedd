#include "runtime/pools/backlog.hpp"

namespace bulkhead::detail {

Backlog::Reader::Reader(Backlog& backlog, std::size_t node) noexcept : node_(node) {
  for (std::size_t i = 0; i < readers_.size(); ++i)
    readers_[i].emplace(backlog.nodes_[node]->all[i]);
}

Backlog::Backlog(Scheduler& scheduler, Placer& placer) {
  for (std::size_t i = 0; i < scheduler.node_count(); ++i) {
    nodes_.push_back(make_placed<Lanes>(placer, scheduler.node(i).memory));
  }
}

void Backlog::push(Job& job) noexcept {
  const std::size_t index = lane_index(job.affinity.strict, job.priority);
  JobQueue& lane = nodes_[job.affinity.node]->all[index];
  // Before the push, so that a worker's last look skips no lane that holds a job.
  if (!is_used(index)) used_.fetch_or(1U << index, seq_cst);
  note_release(&job.phase);
  // Only a job with extras can be stopped while it is being submitted: see `PoolCore::withdraw`.
  if (job.extras != nullptr) {
    job.phase.store(Phase::queued, seq_cst);
  } else {
    job.phase.store(Phase::queued, relaxed);
  }
  lane.push(job);
}

bool Backlog::has_work(Affinity affinity) const noexcept {
  for (unsigned priority = 0; priority < priority_count; ++priority) {
    const std::size_t index = lane_index(affinity.strict, priority);
    if (is_used(index) && !nodes_[affinity.node]->all[index].empty()) return true;
  }
  return false;
}

Job* Backlog::pop_live(JobQueue& lane, JobQueue::Reader* reader) noexcept {
  while (Job* job = lane.pop(reader)) {
    Phase queued = Phase::queued;
    if (job->phase.compare_exchange_strong(queued, Phase::started, seq_cst)) return job;
    tombstones_.fetch_sub(1, relaxed);
    job->drop();
  }
  return nullptr;
}

Job* Backlog::pop(Affinity affinity, Reader& reader) noexcept {
  for (const unsigned priority : priority_order(reader.turn_++)) {
    const std::size_t index = lane_index(affinity.strict, priority);
    if (!is_used(index)) continue;
    JobQueue::Reader* own = affinity.node == reader.node_ ? &*reader.readers_[index] : nullptr;
    if (Job* job = pop_live(nodes_[affinity.node]->all[index], own)) return job;
  }
  return nullptr;
}

Job* Backlog::pop_oldest() noexcept {
  for (unsigned priority = priority_count; priority-- > 0;) {
    for (const Placed<Lanes>& node : nodes_) {
      for (const bool strict : {false, true}) {
        JobQueue& lane = node->all[lane_index(strict, priority)];
        while (!lane.empty()) {
          if (Job* job = pop_live(lane, nullptr)) return job;
        }
      }
    }
  }
  return nullptr;
}

bool Backlog::take_back(Job& job) noexcept {
  job.retain();  // For the lane, which may give it up the moment the phase changes.
  Phase queued = Phase::queued;
  if (!job.phase.compare_exchange_strong(queued, Phase::started, seq_cst)) {
    job.drop();
    return false;
  }
  note_acquire(&job.phase);
  tombstones_.fetch_add(1, relaxed);
  return true;
}

void Backlog::for_each(const std::function<void(Job&)>& visit) {
  std::exception_ptr failure;
  // The acquires here and in `sweep` pair with the CAS in `take_back`.
  const auto look_at = [&](Job& job) {
    try {
      if (!failure && job.phase.load(acquire) == Phase::queued) visit(job);
    } catch (...) {
      failure = std::current_exception();
    }
    return false;
  };
  Fifo<Job, &Job::next_queued> none;
  for (const Placed<Lanes>& node : nodes_) {
    for (JobQueue& lane : node->all) lane.sweep(look_at, none);
  }
  if (failure) std::rethrow_exception(failure);
}

void Backlog::sweep(std::int64_t spare) noexcept {
  if (tombstones_.load(relaxed) <= spare) return;
  Fifo<Job, &Job::next_queued> dead;
  for (const Placed<Lanes>& node : nodes_) {
    for (JobQueue& lane : node->all) {
      lane.sweep([](const Job& job) { return job.phase.load(acquire) != Phase::queued; }, dead);
    }
  }
  while (Job* job = dead.pop_front()) {
    tombstones_.fetch_sub(1, relaxed);
    job->drop();
  }
}

}  // namespace bulkhead::detail
