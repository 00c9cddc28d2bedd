#pragma once

#include <array>
#include <vector>

#include "runtime/pools/job_queue.hpp"
#include "runtime/scheduler/inject_queue.hpp"
#include "runtime/scheduler/scheduler.hpp"

namespace bulkhead::detail {

/// The jobs that wait in a compute pool, in lock-free queues by node, strictness and priority.
///
/// A queue cannot give up an item in its middle, so a job that is taken back leaves a tombstone: a
/// count of its record, without the work. `JobState::try_claim` decides who has it.
/// Tombstones are swept once they outnumber the live jobs, so memory follows the bounds.
class Backlog {
  using Jobs = InjectQueue<Job, &Job::next_queued>;

 public:
  Backlog(Scheduler& scheduler, Placer& placer);

  /// Ends with a full fence. The job may be gone on return.
  void push(Job& job) noexcept;
  bool has_work(Affinity affinity) const noexcept;
  /// `turn` is the worker's count of its pops, which shares them among the priorities.
  Job* pop(Affinity affinity, unsigned turn) noexcept;
  Job* pop_oldest() noexcept;
  bool take_back(Job& job) noexcept;

  void for_each(const std::function<void(Job&)>& visit);

  /// Frees the tombstones if there are more than `spare`. That may run users' destructors.
  void sweep(std::int64_t spare) noexcept;

 private:
  struct NodeQueues {
    std::array<Jobs, 2 * std::size_t{priority_count}> all;
  };

  static std::size_t queue_index(bool strict, unsigned priority) noexcept {
    return (strict ? priority_count : 0) + priority;
  }
  bool is_used(std::size_t index) const noexcept { return (used_.load(seq_cst) >> index & 1) != 0; }
  Job* pop_live(Jobs& queue) noexcept;

  std::vector<Placed<NodeQueues>> nodes_;
  std::atomic<unsigned> used_{0};  // A bit for each queue index that ever held a job.
  alignas(cache_line) std::atomic<std::int64_t> tombstones_{0};
};

}  // namespace bulkhead::detail
