#pragma once

#include <array>
#include <vector>

#include "runtime/pools/admission.hpp"
#include "runtime/pools/backlog.hpp"
#include "runtime/pools/permits.hpp"
#include "runtime/scheduler/scheduler.hpp"

namespace bulkhead::detail {

/// The jobs that wait for a worker of a compute pool. Workers fetch them, without a lock.
///
/// Jobs that need no permit wait apart from the backlog, which a lack of permits would hold up, and
/// apart from resumptions, which their far longer turns would hold up.
class ComputeQueue final : public JobQueue {
  using StartedJobs = InjectQueue<Runnable, &Runnable::next>;

 public:
  /// One worker's way in.
  class WorkerIntake final : public Intake {
   public:
    explicit WorkerIntake(ComputeQueue& queue) noexcept : queue_(queue) {}

    Runnable* take(Affinity affinity) noexcept override;
    bool has_work(Affinity affinity) const noexcept override;
    void release_thread_slot() noexcept override { queue_.release_thread_slot(); }

   private:
    Runnable* take_started(Affinity affinity) noexcept;
    Runnable* take_queued(Affinity affinity) noexcept;

    ComputeQueue& queue_;
    unsigned turn_ = 0;
    unsigned backlog_turn_ = 0;
  };

  ComputeQueue(Scheduler& scheduler, Placer& placer, Admission& admission, Permits& permits);

  /// Frees every tombstone. For a pool whose workers have ended.
  void clear() noexcept { backlog_.sweep(0); }

  bool try_admit(Job& job) noexcept override;
  void requeue(Job& job) noexcept override;
  void start(Job& job) noexcept override;
  bool take_back(Job& job) noexcept override { return backlog_.take_back(job); }
  Job* take_oldest() noexcept override { return backlog_.pop_oldest(); }
  void for_each(const std::function<void(Job&)>& visit) override;
  bool has_started_jobs() const noexcept override;
  Pace pace() const noexcept override;
  void on_free_permit() noexcept override;
  void release_thread_slot() noexcept override;
  void tidy() noexcept override;

 private:
  struct NodeQueues {
    std::array<StartedJobs, 2> by_strictness;
  };

  StartedJobs& started(Affinity affinity) const noexcept {
    return nodes_[affinity.node]->by_strictness[affinity.strict];
  }
  bool try_hand_off(Job& job) noexcept;

  Scheduler& scheduler_;
  Admission& admission_;
  Permits& permits_;
  Backlog backlog_;
  std::vector<Placed<NodeQueues>> nodes_;

  // With a capacity of 0 a job holds a worker's slot, until it first suspends or ends.
  alignas(cache_line) Lock slots_lock_;
  std::size_t taken_slots_ = 0;
};

}  // namespace bulkhead::detail
