#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "bench/harness/instruments.hpp"
#include "bench/harness/stopwatch.hpp"
#include "bulkhead/bench/measure.hpp"

namespace bulkhead::detail {

struct Round {
  TimedBatch batch;
  std::size_t calls;
  double ticks_per_cycle;
  bool preempted, migrated;
};

/// All that was recorded of one contender.
struct Series {
  std::size_t calls_per_batch = 0;
  std::size_t threads = 1;
  std::vector<Round> rounds{};
  std::size_t overruns = 0;  ///< How many of the latest batches took far too long.
  std::optional<AllocationTotals> allocated{};  ///< By one batch of `calls_per_batch`.
};

/// What held for all the contenders.
struct Conditions {
  double ticks_per_ns = 0;
  std::string perf_status{};
  bool threaded = false;  ///< Other threads were at work.
  std::optional<int> pinned_cpu{};
  std::vector<std::string> notes{};
};

/// Warms up, sizes the batches, pins and takes the rounds.
bench::Comparison run_rounds(Instruments& instruments,
                             const std::vector<bench::Contender>& contenders,
                             const bench::Options& options);

/// Turns a record into figures and notes.
bench::Measurement analyse(const Series& series, const Conditions& conditions,
                           const bench::Options& options);

}  // namespace bulkhead::detail
