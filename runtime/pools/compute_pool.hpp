#pragma once

#include <memory>

#include "runtime/pools/backlog.hpp"
#include "runtime/pools/pool_core.hpp"
#include "runtime/scheduler/scheduler.hpp"

namespace bulkhead::detail {

/// Joins a pool's admission to a scheduler: workers fetch jobs from the backlog themselves.
class ComputePool final : public PoolCore {
 public:
  ComputePool(const RuntimeParts& runtime, const CpuPoolConfig& config, const Plan& plan);
  ~ComputePool() override { stop_threads(); }

  void reconfigure(const CpuPoolConfig& config, const PoolPlan* place = nullptr);
  void stop_threads() noexcept override;

 private:
  class WorkerIntake;

  Affinity affinity_for(const JobOptions* options) override;
  bool schedule_lent(Job& job, bool caller_waits) noexcept override;
  bool try_admit(Job& job) noexcept override;
  bool try_admit_locked(Job& job) noexcept override;
  void enqueue_locked(Job& job) noexcept override { enqueue(job); }
  bool take_back(Job& job) noexcept override;
  Job* take_oldest() noexcept override { return backlog_.pop_oldest(); }
  void on_active_room() noexcept override;
  void tidy() noexcept override;
  void for_each_queued(const std::function<void(Job&)>& visit) override {
    backlog_.for_each(visit);
  }
  void add_gauges(Stats& stats) const override;
  void add_details(PoolMetrics& metrics) const override;

  void enqueue(Job& job) noexcept;
  void work(Worker& worker, Node& node) noexcept;

  Scheduler scheduler_;
  Backlog backlog_;
};

}  // namespace bulkhead::detail
