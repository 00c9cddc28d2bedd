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

std::ostream& operator<<(std::ostream& out, const RunningJob& job);

struct ShutdownReport {
  bool drained = true;  ///< Everything ended within the grace.
  std::vector<UnstartedJob> unstarted;
  std::vector<RunningJob> stuck;  ///< Cancelled, and still running.
};

std::ostream& operator<<(std::ostream& out, const ShutdownReport& report);

}  // namespace bulkhead
