#pragma once

#include <vector>

#include "runtime/pools/admission.hpp"
#include "runtime/pools/backlog.hpp"
#include "runtime/pools/permits.hpp"
#include "runtime/pools/stream_pause.hpp"
#include "runtime/scheduler/scheduler.hpp"
#include "runtime/services/ledger.hpp"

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
    /// For the worker's own thread, which leaves the idle watchers of `ledger` to it.
    WorkerIntake(ComputeQueue& queue, Worker& worker, Ledger& ledger) noexcept
        : queue_(queue), worker_(worker), closer_(ledger) {}

    Runnable* take(Inlet inlet) noexcept override;
    bool has_work(Inlet inlet) const noexcept override;
    bool may_start_queued() const noexcept override { return queue_.permits_.is_any_free(); }
    void note_idle() noexcept override;
    void release_thread_slot() noexcept override { queue_.release_thread_slot(); }

   private:
    Worker* own_at(Inlet inlet) const noexcept {
      return inlet == worker_.home() ? &worker_ : nullptr;
    }
    Runnable* take_started(Inlet inlet) noexcept;
    Runnable* take_queued(Inlet inlet) noexcept;

    ComputeQueue& queue_;
    Worker& worker_;
    Ledger::QuietCloser closer_;
    unsigned turn_ = 0;
    bool was_inlets_turn_ = false;
    Backlog::Turns backlog_turns_;
    StreamPause stream_pause_;
  };

  ComputeQueue(Scheduler& scheduler, Admission& admission, Permits& permits);

  /// See `Backlog::keep_order`.
  void keep_order(bool keeps) noexcept { backlog_.keep_order(keeps); }

  /// Frees every tombstone. For a pool whose workers have ended.
  void clear() noexcept { backlog_.sweep(); }

  bool try_admit(Job& job) noexcept override;
  void requeue(Job& job) noexcept override { backlog_.push(job); }
  void start(Job& job) noexcept override;
  bool take_back(Job& job) noexcept override { return backlog_.take_back(job); }
  Job* take_oldest() noexcept override { return backlog_.pop_oldest(); }
  void for_each(const std::function<void(Job&)>& visit) override;
  bool has_started_jobs() const noexcept override;
  bool do_others_wait() const noexcept override;
  Pace pace() const noexcept override;
  void on_free_permit() noexcept override { backlog_.announce(); }
  void release_thread_slot() noexcept override;
  void tidy() noexcept override;

 private:
  StartedJobs& started(Inlet inlet) noexcept { return started_[inlet.node][inlet.index]; }
  /// At `inlet`, or in the run queue of `own` unless that is null.
  bool has_started(Inlet inlet, const Worker* own) const noexcept {
    return (own != nullptr && !own->run_queues.empty(WorkKind::started_job)) ||
           !started_[inlet.node][inlet.index].empty();
  }
  bool try_hand_off(Job& job) noexcept;

  Scheduler& scheduler_;
  Admission& admission_;
  Permits& permits_;
  Backlog backlog_;
  std::vector<std::vector<StartedJobs>> started_;  // By node and inlet.

  // With a capacity of 0 a job holds a worker's slot, until it first suspends or ends.
  alignas(cache_line) Lock slots_lock_;
  std::size_t taken_slots_ = 0;
};

}  // namespace bulkhead::detail
