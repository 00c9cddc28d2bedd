#pragma once

#include <string>
#include <vector>

#include "bench/harness/changes.hpp"
#include "bulkhead/duration.hpp"

namespace bulkhead::detail {

/// Another build of the suite, to compare this program with.
///
/// A process's memory layout biases all of its rounds alike, so each benchmark is run by several
/// pairs of fresh processes, one of each build. The two of a pair take turns on the same CPU.
class OtherBuild {
 public:
  /// `flags` go to every process. Throws `std::runtime_error` unless `program` lists benchmarks.
  OtherBuild(std::string program, std::vector<std::string> flags, Duration timeout);

  /// Adds the changes to `report`, which `suite` gave under `settings`. A benchmark that fails in
  /// either build, even by a crash, becomes a failure.
  void compare(bench::Report& report, const bench::Suite& suite, const bench::Settings& settings,
               double limit) const;

 private:
  std::vector<std::string> list(const std::string& program) const;
  bool has(const std::string& benchmark) const;
  std::vector<bench::TimeChange> changes_of(const std::string& benchmark, double limit) const;
  PairedResults run_pair(const std::string& benchmark, bool this_build_first) const;

  std::string program_, own_program_;
  std::vector<std::string> flags_;
  Duration timeout_;
  std::vector<std::string> listed_, own_listed_;  ///< The lines that each prints for --list.
};

}  // namespace bulkhead::detail
