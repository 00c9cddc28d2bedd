#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/harness/output.hpp"

namespace bulkhead::detail {

/// How a report is written to the standard output, or to a file.
struct ReportFormat {
  std::string name;  ///< "console", "json" or "csv".
  RowLayout layout{};
};

/// The command line of a suite.
struct SuiteFlags {
  bench::Settings settings;
  std::map<std::string, std::string> context;
  bool list = false, quiet = false;

  ReportFormat shown{"console"}, saved{"json"};
  std::string out_path, chart_path;

  std::optional<std::string> baseline_path, other_program;
  std::optional<double> limit;  ///< Of the slowdown, such as 0.05. With it, the run is a gate.
  bool allow_missing = false;
  Duration timeout = std::chrono::minutes(5);
  std::vector<std::string> measuring_flags;  ///< Those that the other program must be given too.
};

/// Nothing if it printed the help. Throws if the command line is wrong.
std::optional<SuiteFlags> parse_suite_flags(int argc, const char* const* argv);

}  // namespace bulkhead::detail
