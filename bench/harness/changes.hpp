#pragma once

#include <string>
#include <vector>

#include "bench/harness/saved_results.hpp"

// A `limit` is the relative slowdown that the gate allows, such as 0.05.

namespace bulkhead::detail {

/// Results of the two builds that were taken in turns.
struct PairedResults {
  SavedResults baseline, current;
};

/// A change for each figure of two runs that were made at different times.
std::vector<bench::TimeChange> unpaired_changes(const SavedResults& baseline,
                                                const SavedResults& current, double limit);

/// A change for each figure, to which each pair gives one ratio. Not for an empty list.
std::vector<bench::TimeChange> paired_changes(const std::vector<PairedResults>& pairs,
                                              double limit);

/// Whether more pairs are unlikely to move this change across the limit.
bool is_settled(const bench::TimeChange& change, double limit);

inline bool was_compared(const bench::TimeChange& change) {
  return change.baseline_ns && change.wall_ns;
}

}  // namespace bulkhead::detail
