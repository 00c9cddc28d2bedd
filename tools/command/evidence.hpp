#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "bulkhead/dump.hpp"
#include "tools/admin/wire.hpp"
#include "tools/command/interval.hpp"

namespace bulkhead::detail::command {

/// A process, watched for a while.
struct Observation {
  admin::Snapshot before;
  admin::Snapshot after;
  std::vector<Dump> samples;  ///< Taken in between.
  Seconds tolerable_wait{0.1};
};

/// How often each name was seen.
class Tally {
 public:
  void add(const std::string& name) { ++counts_[name]; }
  bool empty() const { return counts_.empty(); }
  /// Empty if none was seen.
  std::string commonest() const;

 private:
  std::map<std::string, std::size_t> counts_;
};

/// One pool's interval, with what the samples show of it.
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

  const Observation& seen;

  // Threads, in the mean over the samples.
  double computing = 0;
  double blocked = 0;
  double joining = 0;
  double blocked_past_deadline = 0;

  double queueing = 0;  ///< The share of the samples in which jobs were waiting to start.

  Tally computing_jobs;
  Tally blocked_jobs;
  Tally blocked_in;
  Tally waits;  ///< What its suspended jobs wait on.
};

/// A name from a snapshot, which is already escaped.
inline std::string quoted_name(const std::string& name) { return '"' + name + '"'; }
inline std::string job_named(const std::string& name) {
  return name.empty() ? "an unnamed job" : "job " + quoted_name(name);
}

}  // namespace bulkhead::detail::command
