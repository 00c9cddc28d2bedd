#pragma once

#include <array>
#include <vector>

#include "runtime/pools/job_queue.hpp"
#include "runtime/scheduler/inject_queue.hpp"
#include "runtime/scheduler/scheduler.hpp"

namespace bulkhead::detail {

/// The jobs that wait in a compute pool, in lock-free queues. One of normal priority waits at an
/// inlet, or with the worker that submitted it. The others wait by node, strictness and priority.
///
/// A queue cannot give up an item in its middle, so a job that is taken back leaves a tombstone: a
/// count of its record, without the work. `JobState::try_claim` decides who has it.
/// Tombstones are swept once they outnumber the live jobs, so memory follows the bounds.
class Backlog {
  using Jobs = InjectQueue<Job, &Job::next_queued>;

 public:
  /// What shares one worker's pops among the queues.
  struct Turns {
    unsigned of_priorities = 0;
    bool was_inlets = false;
    std::uint64_t from_inlets = 0;  ///< Jobs of normal priority, since the worker was last idle.
  };

  explicit Backlog(Scheduler& scheduler);

  /// While this is set, all of a node's jobs of one priority wait in one queue.
  void keep_order(bool keeps) noexcept { keeps_order_.store(keeps, relaxed); }

  /// Also announces the job, which may be gone on return. It includes a full fence.
  void push(Job& job) noexcept;
  /// These two include the run queue of `own`, unless that is null.
  bool has_work(Inlet inlet, const Worker* own) const noexcept {
    return (own != nullptr && !own->run_queues.empty(WorkKind::queued_job)) ||
           !nodes_[inlet.node][queue_index(inlet, normal)].empty() || has_ranked(inlet);
  }
  Job* pop(Inlet inlet, Worker* own, Turns& turns) noexcept;
  Job* pop_oldest() noexcept;
  bool take_back(Job& job) noexcept;

  /// Announces whatever waits.
  void announce() noexcept;
  void for_each(const std::function<void(Job&)>& visit);

  std::int64_t tombstones() const noexcept { return tombstones_.load(relaxed); }
  /// Frees the tombstones. That may run users' destructors.
  void sweep() noexcept;

 private:
  /// A node's queues: first those of high and low priority, and then one for each inlet.
  static constexpr std::size_t ranked_queues = 4;
  static constexpr unsigned normal = 1;

  static std::size_t queue_index(Inlet inlet, unsigned priority) noexcept {
    if (priority == normal) return ranked_queues + inlet.index;
    return priority + (inlet.is_strict() ? 1 : 0);
  }
  Jobs& queue(Inlet inlet, unsigned priority) noexcept {
    return nodes_[inlet.node][queue_index(inlet, priority)];
  }

  bool has_ranked(Inlet inlet) const noexcept {
    const std::vector<Jobs>& queues = nodes_[inlet.node];
    return is_ranked_.load(seq_cst) &&
           (!queues[queue_index(inlet, 0)].empty() || !queues[queue_index(inlet, 2)].empty());
  }
  bool claim(Job& popped) noexcept;
  Job* pop_live(Jobs& jobs) noexcept;
  Job* pop_live(Worker& worker) noexcept;
  Job* pop_normal(Inlet inlet, Worker* own, Turns& turns) noexcept;
  void gather() noexcept;
  bool gather_from(Worker& worker) noexcept;

  Scheduler& scheduler_;
  std::vector<std::vector<Jobs>> nodes_;
  std::atomic<bool> is_ranked_{false};  // Some job has had a priority other than normal.
  std::atomic<bool> keeps_order_{false};
  alignas(cache_line) std::atomic<std::int64_t> tombstones_{0};
  Lock gathering_;
  Lock walking_;
};

}  // namespace bulkhead::detail
