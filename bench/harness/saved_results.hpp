#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/bench/suite.hpp"

namespace bulkhead::detail {

/// A figure that the gate judges: a measurement's wall time, or a latency's median.
struct GatedTime {
  std::string name;
  double ns = 0;
  std::vector<double> repetitions{};  ///< In the order taken. At least one.
  bool hung = false;                  ///< Some requests were left unfinished.
  double failed_share = 0;            ///< Of the requests, which its time leaves out.
};

/// What the gate needs of a result file.
struct SavedResults {
  std::vector<GatedTime> times{};
  std::vector<bench::Failure> failures{};
  std::string cpu_model{}, build_type{};  ///< Empty if the file does not say.

  /// Null if there is none of this name.
  const GatedTime* find(const std::string& name) const;
};

/// Reads the harness's JSON, or Google Benchmark's. Throws `UsageError`, which starts with
/// `source`, if it is anything else.
SavedResults parse_results(std::string_view text, const std::string& source);

/// What the report's JSON would give.
SavedResults results_of(const bench::Report& report);

}  // namespace bulkhead::detail
