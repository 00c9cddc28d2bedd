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

// These are plain values that refer to no runtime. Any thread may keep, copy and read them.

namespace bulkhead {

/// A pool times this many job names apart. The later ones share `PoolMetrics::other_names`.
inline constexpr std::size_t max_job_names = 100;

/// For a job, `wait` runs from its submission to its start, and `run` from there to its end,
/// suspensions included. For an IO operation they are its time waiting for `depth` or a helper, and
/// its time in the kernel; waiting for a descriptor to become ready is in neither.
struct Timing {
  Histogram wait;
  Histogram run;

  /// Adds the times of `more` to these.
  Timing& operator+=(const Timing& more) noexcept {
    wait += more.wait;
    run += more.run;
    return *this;
  }
};

/// The jobs of one name in one pool.
struct JobMetrics {
  std::string name;  ///< Empty for the jobs that have none.
  Timing timing;
};

/// One worker of a compute pool, since it first started.
struct WorkerMetrics {
  std::size_t index = 0;            ///< Within its node.
  int node = 0;                     ///< The kernel's number.
  bool serving = false;             ///< A worker that `reconfigure` retired keeps its counts.
  std::uint64_t cache_steals = 0;   ///< From a worker that shares its last-level cache.
  std::uint64_t node_steals = 0;    ///< From any other on its node.
  std::uint64_t remote_steals = 0;  ///< From another node.
  std::uint64_t sleeps = 0;         ///< Times that it found no work.
  std::chrono::nanoseconds busy{};  ///< Time with work in hand.
};

/// One IO thread, on either back end. Its counts start again when its pool is reconfigured.
struct RingMetrics {
  std::size_t index = 0;
  int node = 0;  ///< The kernel's number.
  IoBackend backend = IoBackend::io_uring;
  std::size_t depth = 0;
  std::uint64_t in_flight = 0;  ///< Operations that hold one of `depth`'s permits.
  std::uint64_t waiting = 0;    ///< For a permit, a helper or a free descriptor.
  std::uint64_t watching = 0;   ///< For a descriptor to become ready, which takes no permit.
  std::uint64_t batches = 0;    ///< The mean batch is `steps / batches`.
  std::uint64_t steps = 0;      ///< Requests to the kernel. An operation takes one or more.
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
  Timing timing;
};

/// One pool. Counts and times are since the start, so a rate is the difference of two snapshots.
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
  std::vector<JobMetrics> jobs;        ///< For each of its first `max_job_names` names.
  Timing other_names;                  ///< For the rest together.
  std::vector<WorkerMetrics> workers;  ///< Only in a compute pool.
  std::vector<RingMetrics> rings;      ///< Only in an IO pool.
};

/// From `Runtime::metrics`. Its parts are read one after another, while work goes on.
struct Metrics {
  std::chrono::nanoseconds uptime{};  ///< Since the runtime was made.
  std::vector<PoolMetrics> pools;     ///< In the order of `Plan::pools`.

  /// The element of `pools` with that name. Throws `UsageError` if there is none.
  const PoolMetrics& pool(std::string_view name) const;
};

/// Writes the pool's counts and the quantiles of its times on one line, without the line's end.
/// Throws what the stream throws, or `bad_alloc`.
std::ostream& operator<<(std::ostream& out, const PoolMetrics& pool);

}  // namespace bulkhead
