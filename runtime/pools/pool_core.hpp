#pragma once

#include <memory>
#include <vector>

#include "runtime/jobs/job_pool.hpp"
#include "runtime/pools/admission.hpp"
#include "runtime/pools/hand_back.hpp"
#include "runtime/pools/load_shedder.hpp"
#include "runtime/pools/managed_pool.hpp"
#include "runtime/pools/permits.hpp"
#include "runtime/pools/rules.hpp"
#include "runtime/pools/running_jobs.hpp"
#include "runtime/pools/unwinder.hpp"
#include "runtime/pools/work_forecast.hpp"

namespace bulkhead::detail {

class ThreadHost;

/// What compute and blocking pools have in common: the parts below, and the two faces that they
/// show to jobs and to the runtime. A job goes through the parts as submission.hpp, job_stops.hpp
/// and job_life.hpp say. README.md is the guide.
class PoolCore : public ManagedPool, public JobPool {
 public:
  static PoolCore& of(const Job& job) noexcept { return static_cast<PoolCore&>(*job.pool); }

  JobQueue& queue() const noexcept { return admission.queue(); }
  /// Null unless the pool's threads may block.
  virtual ThreadHost* thread_host() noexcept { return nullptr; }
  /// Throws `UsageError` for a node that the pool cannot offer.
  virtual Affinity affinity_for(const JobOptions* options) = 0;
  /// False if it has no thread, and the system will not give it one.
  virtual bool ensure_thread() noexcept { return true; }

  /// Gives a permit back, and starts what was waiting for it.
  void release_permit() noexcept {
    if (permits.give_back()) [[unlikely]] {
      queue().on_free_permit();
      admission.admit_parked();
    }
  }

  /// Whether the job is shielded work that a shutdown of this pool must let run.
  bool outlasts_cancel(const Job& job) const noexcept;

  /// Whether the job may begin after that cancel: such work, or a continuation that handles
  /// failures, and so has to hear of this one.
  bool may_begin_after_cancel(const Job& job) const noexcept;

  void call_thread_hook(std::function<void()> Hooks::* hook) const noexcept;

  // JobPool
  void prepare(Job& job, Entry entry, const JobOptions* options) final;
  void arm_stops(Job& job) final;
  Status submit(Job& job) noexcept final;
  bool withdraw(Job& job) noexcept final;
  void skip(Job& job, Status status, std::exception_ptr error) noexcept final;
  bool inherit(Job& job, Job* waiter) noexcept final;
  void note_blocked(Job& /*job*/, BlockedThread& /*thread*/) noexcept override {}

  // ManagedPool
  std::shared_ptr<const Hooks> turn_hooks() const noexcept final;
  Pressure pressure() const noexcept override;
  std::vector<RunningJob> running_jobs() const final;
  std::optional<RunningJob> find_running(const void* address) const final;
  void list_jobs(std::vector<JobSnapshot>& jobs) final;
  void begin_drain() noexcept final;
  void evict_waiting() noexcept final;
  void cancel_running() noexcept final;
  std::vector<UnstartedJob> collect_unstarted() final { return hand_back.collect(); }

  CurrentRules rules;
  Admission admission;
  Permits permits;
  LoadShedder shedder;
  WorkForecast forecast;
  RunningJobs running;
  HandBack hand_back;
  Unwinder unwinder{*this};
  std::atomic<std::uint64_t> overrunning{0};

 protected:
  PoolCore(const RuntimeParts& runtime, std::string name, PoolKind kind)
      : ManagedPool(runtime, std::move(name), kind), JobPool(static_cast<Environment&>(*this)) {}

  void set_rules(std::shared_ptr<const Rules> next) noexcept;
  void add_gauges(Stats& stats) const override;
  void add_details(PoolMetrics& metrics) const override { running.add_timings(metrics); }
};

}  // namespace bulkhead::detail
