#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bulkhead/dump.hpp"
#include "bulkhead/metrics.hpp"
#include "runtime/pools/services.hpp"
#include "runtime/pools/settings.hpp"
#include "runtime/pools/validate.hpp"
#include "runtime/probes/shard.hpp"

namespace bulkhead::detail {

/// How hard a pool is pressed.
struct Pressure {
  std::size_t capacity = 0;
  bool has_queue = false;  ///< Whether `capacity` bounds what is queued.
  std::int64_t due = 0;    ///< Queued, and not by their own wish.
  bool is_full = false;
  std::uint64_t overflows = 0;  ///< How often it has had no room.
};

/// An unfinished job. It holds nothing of the job's, which could then outlive it.
struct JobSighting {
  const void* address;
  JobInfo info;
};

/// What all three kinds of pool share: a name, a state, and the ledger of outcomes.
///
/// Each piece of work is opened, counted under one status, and closed, in that order. The pool is
/// idle when all that was opened is closed. Work is opened before the state is read, and shutdown
/// sets the state before it reads the ledger, so work that races it is refused or waited for.
class ManagedPool : public std::enable_shared_from_this<ManagedPool> {
 public:
  ManagedPool(const ManagedPool&) = delete;
  ManagedPool& operator=(const ManagedPool&) = delete;
  virtual ~ManagedPool() = default;

  const std::string& name() const noexcept { return name_; }
  PoolKind kind() const noexcept { return kind_; }
  Services& services() const noexcept { return *services_; }
  State state() const noexcept { return state_.load(seq_cst); }

  void open() noexcept { opened_.fetch_add(1, seq_cst); }
  /// Sequentially consistent, as a sign of life for the watchdog's `Tripwire`.
  void count(Status status) noexcept {
    outcomes_[own_shard()].by_status[static_cast<std::size_t>(status)].fetch_add(1, seq_cst);
  }
  /// After this the pool may be destroyed, unless the caller owns it or is one of its threads.
  void close(std::uint64_t pieces = 1) noexcept;

  bool is_idle() const noexcept;
  /// Whether the caller is a job whose follow-up work this pool takes while it drains.
  bool is_follow_up() const noexcept;

  Stats stats() const;
  PoolMetrics metrics() const;
  virtual Pressure pressure() const noexcept = 0;
  virtual std::vector<RunningJob> running_jobs() const = 0;
  /// The running job at this address, if there is one.
  virtual std::optional<RunningJob> find_running(const void* /*address*/) const { return {}; }
  virtual void list_jobs(std::vector<JobSighting>& /*jobs*/) {}

  template <class PoolConfig>
  PoolConfig config() const {
    auto [all, plan] = services().config_and_plan();
    return in_force(pool_in<PoolConfig>(all, name()), plan.pool(name()));
  }

  /// True if there was a moment before `until` when all of the pools were idle together.
  static bool wait_idle(std::span<ManagedPool* const> pools, TimePoint until) noexcept;

  /// Moves the state on, never back. False if it was there already.
  bool advance(State state) noexcept;

  /// A shutdown gave up on this pool, so nothing waits for it again.
  std::atomic<bool> has_stuck_jobs{false};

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
  ManagedPool(std::shared_ptr<Services> services, std::string name, PoolKind kind)
      : services_(std::move(services)), name_(std::move(name)), kind_(kind) {}

  void require_running() const;

  /// Checks `wanted`, and has `apply` put it in force with the pool's new placement: `place`, or
  /// else the best one beside the other pools.
  template <class PoolConfig>
  void change_to(const PoolConfig& wanted, const std::function<void(const PoolPlan&)>& apply,
                 const PoolPlan* place = nullptr) {
    const auto edit = [&](Config& all) {
      PoolConfig& own = pool_in<PoolConfig>(all, name());
      require_fixed_settings_kept(own, wanted);
      require_running();
      own = wanted;
    };
    const auto list = [&](Config& all, const PoolPlan& plan) {
      return settings_of(in_force(pool_in<PoolConfig>(all, name()), plan));
    };
    services().reconfigure(name(), edit, list, apply, place);
  }

  /// Fills in all but `submitted` and the outcomes.
  virtual void add_gauges(Stats& stats) const = 0;
  /// Fills in `max_threads`, the timings, and the workers or rings.
  virtual void add_details(PoolMetrics& metrics) const = 0;

 private:
  struct alignas(cache_line) Outcomes {
    std::array<std::atomic<std::uint64_t>, 5> by_status{};
  };

  std::shared_ptr<Services> services_;
  std::string name_;
  PoolKind kind_;
  std::atomic<State> state_{State::running};
  alignas(cache_line) std::atomic<std::uint64_t> opened_{0};
  alignas(cache_line) std::atomic<std::uint64_t> closed_{0};
  std::array<Outcomes, shard_count> outcomes_{};
};

}  // namespace bulkhead::detail
