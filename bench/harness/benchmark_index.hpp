#pragma once

#include <map>
#include <string>
#include <vector>

#include "bench/harness/output.hpp"

namespace bulkhead::detail {

/// Finds the benchmark behind a name in the JSON, which may have a label and a percentile added.
class BenchmarkIndex {
 public:
  explicit BenchmarkIndex(const std::vector<std::string>& benchmarks) {
    for (const std::string& name : benchmarks) by_json_name_.emplace(valid_utf8(name), name);
  }

  /// `figure` itself, if it is of none of them.
  std::string owner_of(const std::string& figure) const {
    for (std::size_t end = figure.size(); end != 0 && end != std::string::npos;
         end = figure.find_last_of("/_", end - 1)) {
      const std::string rest = figure.substr(end);
      if (rest.starts_with('_') && rest != "_p50") continue;
      const auto found = by_json_name_.find(figure.substr(0, end));
      if (found != by_json_name_.end()) return found->second;
    }
    return figure;
  }

 private:
  std::map<std::string, std::string> by_json_name_;
};

}  // namespace bulkhead::detail
