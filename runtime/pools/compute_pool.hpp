#pragma once

#include "runtime/pools/compute_queue.hpp"
#include "runtime/pools/pool_core.hpp"
#include "runtime/scheduler/scheduler.hpp"

namespace bulkhead::detail {

/// The inside of a `CpuPool`: a scheduler, and the queue that its workers fetch jobs from.
class ComputePool final : public PoolCore {
 public:
  ComputePool(const RuntimeParts& runtime, const CpuPoolConfig& config, const Plan& plan);
  ~ComputePool() override { stop_threads(); }

  /// Where the forks of the calling thread's blocking job go. Null if it has none, or they stay.
  static ComputePool* for_blocking_job() noexcept;

  void reconfigure(const CpuPoolConfig& config, const PoolPlan* placement = nullptr);
  void move_to(const Config& config, const PoolPlan& plan) override;
  /// Returns once the plain job has ended, on the calling thread if an entrant's slot is free.
  void enter(Job& job);
  const Scheduler& scheduler() const noexcept { return scheduler_; }
  void stop_threads() noexcept override;
  Affinity affinity_for(const JobOptions* options) override;

 private:
  void add_gauges(Stats& stats) const override;
  void add_details(PoolMetrics& metrics) const override;
  void work(Worker& worker, Node& node) noexcept;

  Scheduler scheduler_;
  ComputeQueue queue_;
};

}  // namespace bulkhead::detail
