#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bulkhead/dump.hpp"
#include "bulkhead/metrics.hpp"
#include "bulkhead/shutdown.hpp"
#include "runtime/cancel/await_chain.hpp"
#include "runtime/cancel/report.hpp"
#include "runtime/pools/settings.hpp"
#include "runtime/pools/settings_store.hpp"
#include "runtime/pools/validate.hpp"
#include "runtime/services/environment.hpp"

namespace bulkhead::detail {

/// How hard a pool is pressed.
struct Pressure {
  std::size_t capacity = 0;
  bool has_queue = false;  ///< Whether `capacity` bounds what is queued.
  std::int64_t due = 0;    ///< Queued, and not by their own wish.
  bool is_full = false;
  std::uint64_t overflows = 0;  ///< How often it has had no room.

  /// A setting that lets no further job start now.
  struct Bound {
    const char* name;
    std::size_t value;
  };
  std::optional<Bound> bound{};
};

/// One wait of a job.
struct WaitSnapshot {
  std::string what;
  AwaitFrames frames;
  std::uintptr_t holder;  ///< The `mark` of the job that it needs, or 0.
  /// The `address` of the job whose future it is for, until that gives `holder`.
  const void* awaited;
  std::uint32_t grants;  ///< See `WaitInfo`.
};

/// An unfinished job. It holds nothing of the job's, which could then outlive it.
struct JobSnapshot {
  const void* address;
  std::uintptr_t mark;  ///< Its `holder_mark`.
  std::chrono::nanoseconds submitted_at;
  JobInfo info;  ///< Without its id, its age and its waits.
  std::vector<WaitSnapshot> waits;
};

/// What a runtime gives to each pool that it makes.
struct RuntimeParts {
  std::shared_ptr<Services> services;
  std::shared_ptr<SettingsStore> settings;
};

/// What a runtime needs from a pool of any kind: its state, its figures, and the steps of a
/// shutdown.
class ManagedPool : public Environment, public std::enable_shared_from_this<ManagedPool> {
 public:
  virtual ~ManagedPool() = default;

  PoolKind kind() const noexcept { return kind_; }
  State state() const noexcept { return state_.load(seq_cst); }
  /// Throws `UsageError` in a forked child, where its lock may be held for ever.
  SettingsStore& settings() const {
    services().process.require_current();
    return *settings_;
  }

  bool is_idle() const noexcept { return ledger.is_idle(); }
  /// Whether the caller is a job whose follow-up work this pool takes while it drains.
  bool is_follow_up() const noexcept;
  bool takes_work_from(const JobIdentity& job) const noexcept;

  Stats stats() const;
  PoolMetrics metrics() const;
  virtual Pressure pressure() const noexcept = 0;
  virtual std::vector<RunningJob> running_jobs() const = 0;
  /// The running job at this address, if there is one.
  virtual std::optional<RunningJob> find_running(const void* /*address*/) const { return {}; }
  virtual void list_jobs(std::vector<JobSnapshot>& /*jobs*/) {}

  template <class PoolConfig>
  PoolConfig config() const {
    auto [all, plan] = settings().config_and_plan();
    return in_force(pool_in<PoolConfig>(all, name()), plan.pool(name()));
  }

  /// The machine has changed: takes the threads to their new places. Called under the settings'
  /// lock. If it throws, they stay where they were.
  virtual void move_to(const Config& config, const PoolPlan& plan) = 0;

  /// Never too low. 0 means that there was a moment when all of the pools were idle together.
  static std::uint64_t unfinished(std::span<ManagedPool* const> pools) noexcept;
  /// True if there was a moment before `until` when all of the pools were idle together.
  static bool wait_idle(std::span<ManagedPool* const> pools, TimePoint until) noexcept;

  /// Moves the state on, never back. False if it was there already.
  bool advance(State state) noexcept;

  /// A shutdown gave up on this pool, so nothing waits for it again.
  std::atomic<bool> has_stuck_jobs{false};

  /// False from just before the threads are stopped. Until then shielded work may come in.
  bool has_threads() const noexcept { return has_threads_.load(seq_cst); }
  void mark_threads_stopping() noexcept { has_threads_.store(false, seq_cst); }

  // The steps of a shutdown.
  /// The state is `draining`: end daemons, and turn away outside work that waits for room.
  virtual void begin_drain() noexcept = 0;
  /// The state is `cancelling`: end the work that has not started.
  virtual void evict_waiting() noexcept = 0;
  virtual void cancel_running() noexcept = 0;
  virtual std::vector<UnstartedJob> collect_unstarted() = 0;
  /// The state is `stopped` and the pool is idle. May be called again.
  virtual void stop_threads() noexcept = 0;

 protected:
  ManagedPool(const RuntimeParts& runtime, std::string name, PoolKind kind)
      : Environment(runtime.services, std::move(name)), settings_(runtime.settings), kind_(kind) {}

  void require_running() const;

  /// Checks `wanted`, and has `apply` put it in force with the pool's new placement: `placement`,
  /// or else the best one beside the other pools.
  template <class PoolConfig>
  void change_to(const PoolConfig& wanted, const std::function<void(const PoolPlan&)>& apply,
                 const PoolPlan* placement = nullptr) {
    const auto edit = [&](Config& all) {
      PoolConfig& own = pool_in<PoolConfig>(all, name());
      require_fixed_settings_kept(own, wanted);
      require_running();
      own = wanted;
    };
    const auto list = [&](Config& all, const PoolPlan& plan) {
      return settings_of(in_force(pool_in<PoolConfig>(all, name()), plan));
    };
    const std::string line = settings().reconfigure(name(), edit, list, apply, placement);
    if (!line.empty()) services().reporter.log(line);
  }

  /// Fills in all but `submitted` and the outcomes.
  virtual void add_gauges(Stats& stats) const = 0;
  /// Fills in `max_threads`, the timings, and the workers or rings.
  virtual void add_details(PoolMetrics& metrics) const = 0;

 private:
  std::shared_ptr<SettingsStore> settings_;
  PoolKind kind_;
  std::atomic<State> state_{State::running};
  std::atomic<bool> has_threads_{true};
};

}  // namespace bulkhead::detail
