#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/admin/wire.hpp"
#include "tools/command/format.hpp"

namespace bulkhead::detail::command {

/// Why workers were without work in a sample.
enum class IdleCause : unsigned char {
  no_work,      ///< Nothing was computing.
  serial,       ///< One thread was, outside any split.
  imbalance,    ///< The last parts of a split or of a batch were running.
  unexplained,  ///< Unrelated jobs were running, or a worker was asleep in its work.
};

/// What a compute pool's workers did with their time, from its samples. Times are summed over the
/// workers, and cover the runs of samples and not the gaps between those.
struct Usage {
  /// `runs` may hold other pools too.
  Usage(const std::vector<admin::SampleRun>& runs, const std::string& pool);

  /// The share of the workers' time in which they had work.
  double busy_share() const { return ratio(busy.count(), width * length.count()); }
  /// The share of the time in which something was computing.
  double active_share() const;
  /// The share of the CPU time that the pool could have used while active, and lost to this cause.
  /// Idleness that a worker's wait for a CPU could explain is left out.
  double lost_to(IdleCause cause) const;
  /// The share of the workers' samples with work in hand that `count` makes up.
  double of_working(double count) const { return ratio(count, computing + locked + blocked); }
  /// The share of the time that the workers wanted a CPU in which they waited for one.
  double cpu_wait_share() const { return ratio(cpu_wait.count(), (cpu_wait + cpu_time).count()); }
  double system_share() const { return ratio(system_time.count(), cpu_time.count()); }
  /// How many threads `time` amounts to, in the mean.
  double in_threads(Seconds time) const { return ratio(time.count(), length.count()); }
  /// Whether jobs arrive many at a time, with pauses, as against one by one.
  bool has_bursty_arrivals() const;

  double width = 1;  ///< How many workers can run at once.
  double samples = 0;
  Seconds length{};
  Seconds busy{};
  Seconds cpu_time{};
  Seconds system_time{};
  Seconds cpu_wait{};
  bool knows_cpu_wait = false;
  Seconds process_cpu_time{};
  std::optional<double> other_processes;  ///< How many of the pool's CPUs those kept busy.
  double turns = 0;

  // Samples of single workers.
  double computing = 0;
  double locked = 0;
  double blocked = 0;

  bool splits_jobs = false;  ///< Whether several workers have had parts of one job.
  double fine_bursts = 0;    ///< Timed bursts of forks that had very little work between them.
  Seconds fine_gaps{};       ///< The sum of that work's mean length in each.

  struct Idleness {
    double samples = 0;
    double workers = 0;  ///< Summed over those samples.
    /// The CPU time that others used while a worker was idle from one sample to the next.
    Seconds proven{};
  };
  std::array<Idleness, 4> idleness{};
  const Idleness& idle(IdleCause cause) const { return idleness[static_cast<std::size_t>(cause)]; }
  double own_thread_samples = 0;  ///< Serial ones, in which that thread was not a worker.
  std::string own_thread;

  // Between neighbouring samples.
  double intervals = 0;
  double intervals_with_arrivals = 0;
  double intervals_with_finishes = 0;
  double arrivals = 0;

  double parked_samples = 0;
  std::vector<double> queue_lengths;

 private:
  void follow_split(const PoolSample& sample);
  void add_sample(const PoolSample& sample);
  void add_interval(const PoolSample& before, const PoolSample& after);

  std::uint64_t last_steal_ = 0;
  std::uint64_t rests_at_steal_ = 0;
  bool is_in_split_ = false;
};

}  // namespace bulkhead::detail::command
