#pragma once

#include "runtime/pools/blocking_queue.hpp"
#include "runtime/pools/pool_core.hpp"
#include "runtime/threads/elastic_threads.hpp"

namespace bulkhead::detail {

/// The inside of a `BlockingPool`: threads that come and go, and the queue that deals out work.
class ElasticPool final : public PoolCore {
 public:
  ElasticPool(const RuntimeParts& runtime, const BlockingPoolConfig& config, const Plan& plan);
  ~ElasticPool() override { stop_threads(); }

  void reconfigure(const BlockingPoolConfig& config);
  void move_to(const Config& config, const PoolPlan& plan) override;
  void stop_threads() noexcept override;
  ThreadHost* thread_host() noexcept override { return &queue_; }
  Affinity affinity_for(const JobOptions* options) override;
  bool ensure_thread() noexcept override;
  void note_blocked(Job& job, BlockedThread& thread) noexcept override;
  Pressure pressure() const noexcept override;

 private:
  static constexpr std::size_t most_lingering = 128;

  void add_gauges(Stats& stats) const override;
  void add_details(PoolMetrics& metrics) const override;
  void set_sizes(const BlockingPoolConfig& config, const PoolPlan& plan) noexcept;

  std::atomic<int> node_{-1};
  ElasticThreads threads_;
  BlockingQueue queue_{*this, admission, permits, threads_, most_lingering};
};

}  // namespace bulkhead::detail
