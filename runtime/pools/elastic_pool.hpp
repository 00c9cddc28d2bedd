#pragma once

#include <array>
#include <memory>

#include "runtime/pools/pool_core.hpp"
#include "runtime/threads/elastic_threads.hpp"

namespace bulkhead::detail {

/// A blocking pool. Under its lock it deals out seats, and a crew finds a thread for each.
class ElasticPool final : public PoolCore, private Executor {
 public:
  ElasticPool(const RuntimeParts& runtime, const BlockingPoolConfig& config, const Plan& plan);
  ~ElasticPool() override { stop_threads(); }

  void reconfigure(const BlockingPoolConfig& config);
  void stop_threads() noexcept override;

 private:
  void schedule(std::span<Runnable* const> batch, Affinity affinity) noexcept override;

  Affinity affinity_for(const JobOptions* options) override;
  const char* ensure_thread() noexcept override;
  bool schedule_lent(Job& job, bool caller_waits) noexcept override;
  bool try_admit_locked(Job& job) noexcept override;
  void enqueue_locked(Job& job) noexcept override;
  void fill_seats_locked() noexcept override;
  bool take_back(Job& job) noexcept override;
  Job* take_oldest() noexcept override;
  void on_active_room() noexcept override {}
  void on_vacate() noexcept override { threads_.about_to_finish(); }
  void for_each_queued(const std::function<void(Job&)>& visit) override;
  void add_gauges(Stats& stats) const override;
  void add_details(PoolMetrics& metrics) const override;

  void serve(Runnable& runnable) noexcept;
  void set_sizes(const BlockingPoolConfig& config, const PoolPlan& plan) noexcept;
  std::size_t seats_before_queueing() const noexcept;
  bool has_queued() const noexcept;
  bool try_seat(Job& job, std::size_t seats) noexcept;
  bool try_seat_queued() noexcept;
  void seat(Runnable& runnable) noexcept;

  std::array<JobList, priority_count> queued_;
  RunnableFifo resumptions_;
  unsigned turn_ = 0;
  bool resumption_first_ = false;
  ElasticThreads::Limits limits_;
  Growth growth_ = Growth::before_queueing;
  std::atomic<int> node_{-1};
  ElasticThreads threads_;
};

}  // namespace bulkhead::detail
