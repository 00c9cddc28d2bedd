#pragma once

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/state.hpp"
#include "bulkhead/unstarted_job.hpp"

namespace bulkhead {

/// A job that has started and not ended.
struct RunningJob {
  std::string pool;
  std::string name;
  Context context;
  bool overrunning = false;  ///< Past its deadline.
};

/// One line. Users' text is escaped.
std::ostream& operator<<(std::ostream& out, const RunningJob& job);

/// What a shutdown left undone.
struct ShutdownReport {
  bool drained = true;                  ///< Everything ended within the grace.
  std::vector<UnstartedJob> unstarted;  ///< Each goes to `on_error` unless it is dealt with.
  std::vector<RunningJob> stuck;        ///< Cancelled, and still running.
};

/// A summary, which names the stuck jobs.
std::ostream& operator<<(std::ostream& out, const ShutdownReport& report);

}  // namespace bulkhead
