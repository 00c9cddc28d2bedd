#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/histogram.hpp"
#include "bulkhead/plan.hpp"
#include "bulkhead/state.hpp"
#include "bulkhead/stats.hpp"

namespace bulkhead {

/// A pool times this many job names apart. The later ones share `PoolMetrics::other_names`.
inline constexpr std::size_t max_job_names = 100;

/// For a job, `wait` runs from its submission to its start, and `run` from there to its end,
/// suspensions included. For an IO operation they are its time waiting for `depth` or a helper, and
/// its time in the kernel; waiting for a descriptor to become ready is in neither.
struct Timing {
  Histogram wait;
  Histogram run;

  Timing& operator+=(const Timing& more) noexcept {
    wait += more.wait;
    run += more.run;
    return *this;
  }
};

struct JobMetrics {
  std::string name;  ///< Empty for the jobs that have none.
  Timing timing;
};

struct WorkerMetrics {
  std::size_t index = 0;  ///< Within its node.
  int node = 0;
  bool serving = false;             ///< A worker that `reconfigure` retired keeps its counts.
  std::uint64_t cache_steals = 0;   ///< From a worker that shares its last-level cache.
  std::uint64_t node_steals = 0;    ///< From any other on its node.
  std::uint64_t remote_steals = 0;  ///< From another node.
  std::uint64_t sleeps = 0;
  std::chrono::nanoseconds busy{};
};

/// One IO thread, on either back end. Its counts start again when its pool is reconfigured.
struct RingMetrics {
  std::size_t index = 0;
  int node = 0;
  IoBackend backend = IoBackend::io_uring;
  std::size_t depth = 0;
  std::uint64_t in_flight = 0;  ///< Holding one of `depth`'s places.
  std::uint64_t waiting = 0;    ///< For a place, a helper or a free descriptor.
  std::uint64_t watching = 0;   ///< For a descriptor to become ready, which takes no place.
  std::uint64_t batches = 0;    ///< The mean batch is `steps / batches`.
  std::uint64_t steps = 0;      ///< Requests to the kernel. An operation takes one or more.
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
  Timing timing;
};

/// Counts and times are since the start, so a rate is the difference between two snapshots.
struct PoolMetrics {
  std::string name;
  PoolKind kind = PoolKind::cpu;
  State state = State::running;
  Stats stats;
  std::size_t max_threads = 0;
  std::size_t capacity = 0;  ///< In an IO pool, the sum of the rings' depths.

  /// How long, up to now, the queue has not been seen empty; and how long the pool has been seen at
  /// its capacity or turning work away. Zero if it is not. The watchdog takes the samples.
  std::chrono::nanoseconds queueing_for{};
  std::chrono::nanoseconds full_for{};

  /// Of all its threads, ended ones included: time with work in hand, and time on a CPU.
  std::chrono::nanoseconds busy{};
  std::chrono::nanoseconds cpu_time{};

  Timing timing;  ///< Of all its jobs, or operations.
  /// From when suspended work could go on to when a thread took it up. This is a sample, so its
  /// count is not that of the resumptions. Empty in an IO pool.
  Histogram resumption_wait;
  std::vector<JobMetrics> jobs;
  Timing other_names;
  std::vector<WorkerMetrics> workers;
  std::vector<RingMetrics> rings;
};

/// From `Runtime::metrics`. Its parts are read one after another, while work goes on.
struct Metrics {
  std::chrono::nanoseconds uptime{};
  std::vector<PoolMetrics> pools;  ///< In the order of `Plan::pools`.

  /// Throws `UsageError` if there is none of that name.
  const PoolMetrics& pool(std::string_view name) const;
};

/// One line.
std::ostream& operator<<(std::ostream& out, const PoolMetrics& pool);

}  // namespace bulkhead
