#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bulkhead/shutdown.hpp"
#include "bulkhead/stats.hpp"
#include "runtime/pools/services.hpp"

namespace bulkhead::detail {

/// Spreads threads over `shard_count` cache lines, so that they seldom write to the same one.
inline constexpr unsigned shard_count = 64;
unsigned own_shard() noexcept;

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
  Services& services() const noexcept { return *services_; }
  State state() const noexcept { return state_.load(seq_cst); }

  void open() noexcept { opened_.fetch_add(1, seq_cst); }
  void count(Status status) noexcept {
    outcomes_[own_shard()].by_status[static_cast<std::size_t>(status)].fetch_add(1, relaxed);
  }
  /// After this the pool may be destroyed, unless the caller owns it or is one of its threads.
  void close(std::uint64_t pieces = 1) noexcept;

  bool is_idle() const noexcept;
  /// Whether the caller is a job whose follow-up work this pool takes while it drains.
  bool is_follow_up() const noexcept;

  Stats stats() const;
  virtual std::vector<RunningJob> running() const = 0;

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
  ManagedPool(std::shared_ptr<Services> services, std::string name)
      : services_(std::move(services)), name_(std::move(name)) {}

  /// Fills in all but `submitted` and the outcomes.
  virtual void add_gauges(Stats& stats) const = 0;

 private:
  struct alignas(cache_line) Outcomes {
    std::array<std::atomic<std::uint64_t>, 5> by_status{};
  };

  std::shared_ptr<Services> services_;
  std::string name_;
  std::atomic<State> state_{State::running};
  alignas(cache_line) std::atomic<std::uint64_t> opened_{0};
  alignas(cache_line) std::atomic<std::uint64_t> closed_{0};
  std::array<Outcomes, shard_count> outcomes_{};
};

}  // namespace bulkhead::detail
