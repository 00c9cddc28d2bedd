#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "bulkhead/dump.hpp"
#include "tools/admin/wire.hpp"
#include "tools/command/interval.hpp"
#include "tools/command/usage.hpp"

namespace bulkhead::detail::command {

/// A process, watched for a while.
struct Observation {
  admin::Snapshot before;
  admin::Snapshot after;
  std::vector<Dump> dumps;  ///< These two are taken in between.
  std::vector<admin::SampleRun> runs;
  Seconds tolerable_wait{0.1};
  bool is_wait_given = false;  ///< The user chose it, and so minds how long each job waits.
};

/// How often each name was seen.
class Tally {
 public:
  void add(const std::string& name) { ++counts_[name]; }
  std::size_t total() const;
  bool empty() const { return counts_.empty(); }
  /// Empty if none was seen.
  std::string commonest() const;

 private:
  std::map<std::string, std::size_t> counts_;
};

/// One pool's interval, with what the dumps and the samples show of it.
///
/// A thread's state tells whether it blocks, and its CPU time does not: on a crowded machine a
/// thread that only computes gets little of it.
struct Evidence : Interval {
  Evidence(const Observation& observation, std::size_t pool);

  /// The pool's setting as the process gave it, or an empty text.
  std::string setting(const std::string& key) const;

  double working() const { return computing + blocked + joining; }
  double runs() const { return static_cast<double>(timing.run.count()); }
  double threads() const { return std::max(static_cast<double>(after.max_threads), 1.0); }
  /// The CPUs that the process can keep busy.
  double cpus() const;

  /// Whether its threads are busy, and jobs wait to start or are turned away.
  bool is_saturated() const;
  /// A full pool whose jobs start soon enough is merely well used.
  bool waits_too_long() const;
  /// Whether its jobs wait for peers or for time to pass, as a service's do and a batch's do not.
  bool serves_events() const { return event_waiting >= 0.1; }
  /// The operations that all of the IO pools ended in a second.
  double io_rate() const;
  std::string commonest_finished_job() const;

  const Observation& seen;
  Usage usage;  ///< Empty but for a compute pool.
  Histogram resumption_wait;

  // Threads, in the mean over the dumps.
  double computing = 0;
  double blocked = 0;
  double joining = 0;
  double blocked_past_deadline = 0;

  // The shares of the dumps in which jobs were waiting.
  double queueing = 0;       ///< To start.
  double lock_queueing = 0;  ///< For a `Mutex` or its kin.
  double event_waiting = 0;  ///< For a peer or a timer.

  /// Of the dumps with just one thread computing, the share in which its job awaited a task group.
  double lone_in_group = 0;

  Tally computing_jobs;
  Tally lone_jobs;  ///< That computed while no other thread of the pool did.
  Tally blocked_jobs;
  Tally blocked_in;
  Tally waits;  ///< What its suspended jobs wait on.
  Tally lock_waits;
  Tally lock_waiters;

 private:
  void add_jobs(const Dump& dump);
  void add_threads(const Dump& dump);
};

/// A name from a snapshot, which is already escaped.
inline std::string quoted_name(const std::string& name) { return '"' + name + '"'; }
inline std::string job_named(const std::string& name) {
  return name.empty() ? "an unnamed job" : "job " + quoted_name(name);
}

}  // namespace bulkhead::detail::command
