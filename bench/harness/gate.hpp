#pragma once

#include <string>
#include <vector>

#include "bulkhead/bench/suite.hpp"

namespace bulkhead::detail {

/// Whether a run may be merged, and a line that says why.
struct GateDecision {
  bool passed;
  std::string line;
};

/// Fails on a failed benchmark, on a figure that is slower by more than `limit` and, unless
/// `allow_missing`, on one that only the other build has.
GateDecision decide_gate(const bench::Report& report, double limit, bool allow_missing);

}  // namespace bulkhead::detail
