#pragma once

#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "bulkhead/metrics.hpp"
#include "bulkhead/watch.hpp"
#include "runtime/observation/long_turn.hpp"
#include "runtime/observation/machine_follower.hpp"
#include "runtime/observation/stray_threads.hpp"
#include "runtime/pools/shutdown.hpp"

namespace bulkhead::detail {

/// A thread that samples the pools while they have work, and raises alerts. The pools pay nothing
/// for it but the turns that their workers count. It is never pinned, so that its mask shows what
/// the process is given.
class Watchdog {
 public:
  Watchdog(Services& services, SettingsStore& store, Pools pools, Watch settings);
  ~Watchdog() { stop(); }

  void stop() noexcept;

  /// A snapshot of one pool, with what the samples add to it.
  PoolMetrics metrics_of(std::size_t pool) const;

 private:
  static constexpr TimePoint never = TimePoint::max();

  struct Watched {
    ManagedPool* pool;
    // Under `lock_`.
    TimePoint queueing_since = never;
    TimePoint full_since = never;

    TimePoint held_since = never;  // By a bound, with no job ending.
    bool has_told_of_hold = false;
    Stats stats{};
    std::uint64_t overflows = 0;
    std::uint64_t rejections_told = 0;
    std::uint64_t work_logged = 0;
    std::array<TimePoint, 6> quiet_until{};  // By `Alert::Kind`.
  };

  /// A worker that has been seen in one turn.
  struct Turn {
    std::uint64_t number = 0;
    LongTurn looks;
    std::array<bool, 2> told{};  // By `Alert::Kind`.
  };

  void run() noexcept;
  bool is_lively() const noexcept;
  void watch_queue(Watched& watched, TimePoint now);
  void watch_bound(Watched& watched, const Pressure& pressure, bool has_moved, TimePoint now);
  void watch_workers(TimePoint now);
  void watch_turn(Watched& watched, const ThreadSnapshot& worker, Turn& turn, TimePoint now);
  void watch_process(TimePoint now);
  void log_pools(TimePoint now);
  bool may_raise(Watched& watched, Alert::Kind kind, TimePoint now) const noexcept;
  void raise(Alert alert) const;

  Services& services_;
  SettingsStore& store_;
  const Watch settings_;
  MachineFollower follower_;
  StrayThreads strays_;
  TimePoint next_look_at_process_;
  bool owes_look_at_process_ = false;
  mutable std::mutex lock_;
  std::vector<Watched> pools_;
  std::map<int, Turn> turns_;  // By thread.
  TimePoint next_log_;
  NativeSync::Word stopping_{0};
  Thread thread_;
};

}  // namespace bulkhead::detail
