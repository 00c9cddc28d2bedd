#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/bench/body.hpp"
#include "bulkhead/duration.hpp"

namespace bulkhead::bench {

/// A round times one batch of calls of each body.
struct Options {
  Duration time = std::chrono::milliseconds(100);  ///< For each body, after the warm-up.
  Duration warm_up = std::chrono::milliseconds(10);
  std::size_t min_rounds = 10;  ///< Wins over `time` and `max_rounds`.
  std::size_t max_rounds = 10'000;
  std::size_t batch = 0;  ///< Calls in a batch. 0: as many as fill `batch_time`.
  /// Far above the timer's step, yet short enough that most batches meet no interrupt.
  Duration batch_time = std::chrono::microseconds(50);
  /// Holds the calling thread on one CPU, unless the warm-up shows other threads at work.
  bool pin = true;
  std::optional<int> cpu{};  ///< Pins to this CPU, whatever `pin` and the warm-up say.
  double items = 0;          ///< Handled by one call; gives `items_per_second`.
  double bytes = 0;          ///< Likewise.
  double tolerance = 0.01;   ///< A smaller relative difference is no difference.
  std::uint64_t seed = 1;    ///< Of the order of the bodies within each round.
};

/// Where a figure in core cycles came from. Timer ticks are never given as cycles.
enum class CycleSource {
  counted,    ///< By the CPU's performance counters.
  estimated,  ///< From elapsed time and a chain of dependent adds timed beside each batch.
};

/// Statistics of a set of values.
struct Summary {
  double median = 0;
  double low = 0, high = 0;  ///< The median's confidence interval, whatever the distribution.
  double confidence = 0;     ///< At least 0.95, given six values or more.
  double spread = 0;         ///< The median absolute deviation.
  double mean = 0, min = 0, max = 0;
};

/// From any thread. Throws `UsageError` if `values` is empty or holds a NaN, or unless `confidence`
/// lies between 0 and 1.
Summary summarize(std::vector<double> values, double confidence = 0.95);

/// One round's batch, per call.
struct Sample {
  double wall_ns = 0, cpu_ns = 0, cycles = 0;
};

/// Figures are per call, and are medians over the rounds unless they say otherwise.
struct Measurement {
  std::string name{};
  double cycles = 0;
  CycleSource cycle_source = CycleSource::estimated;
  double ticks = 0;    ///< Of the fixed-rate timer: the TSC, or AArch64's virtual counter.
  double wall_ns = 0;  ///< Elapsed, or as given to `Call::set_time`.
  double cpu_ns = 0;   ///< Of all the threads in the process.
  Summary wall_summary{}, cycle_summary{};

  std::optional<double> instructions{}, branch_misses{}, cache_misses{};
  std::string perf_events{};  ///< What perf events counted, or why they did not.

  double calls_per_second = 0, items_per_second = 0, bytes_per_second = 0;  ///< Of wall time.
  std::map<std::string, double, std::less<>> counters{};                    ///< Means.

  std::vector<Sample> samples{};
  std::size_t batch = 0;
  std::optional<int> pinned_cpu{};
  bool manual_time = false;
  bool spoiled = false;  ///< By noise or migration, as `notes` explains.
  std::vector<std::string> notes{};

  /// Each of them makes a call in `wall_ns`. The rates are those of all together.
  std::size_t threads = 1;
  std::map<std::string, double, std::less<>> rates{};  ///< Of `Call::count_rate`, per second.
  /// Means. Present in a program that has `BULKHEAD_BENCH_COUNT_ALLOCATIONS`.
  std::optional<double> allocations{}, allocated_bytes{};
};

/// How a contender compares with its baseline.
enum class Verdict {
  same,  ///< Shown to be within the tolerance.
  faster,
  slower,
  unclear,  ///< Too much noise, or too few rounds, to tell.
};

/// One contender against the baseline, round by round.
struct Ratio {
  std::string name{}, baseline{};
  Summary time{};  ///< The contender's wall time over the baseline's: below 1 is faster.
  Verdict verdict = Verdict::unclear;

  /// Whether it was shown to be faster or slower.
  bool different() const { return verdict == Verdict::faster || verdict == Verdict::slower; }
};

/// A body to compare, under a name of its own.
struct Contender {
  std::string name;
  Body body;
};

/// What `compare` found.
struct Comparison {
  std::vector<Measurement> measurements{};  ///< In the order given.
  std::vector<Ratio> ratios{};              ///< Of each later contender to the first.

  /// Throws UsageError if no contender has this name.
  const Measurement& operator[](std::string_view name) const;
};

/// Times `body` on the calling thread, whose affinity is afterwards what it was before. Throws
/// `UsageError` for bad options, and passes on what the body throws.
Measurement measure(const Body& body, const Options& options = {});

/// Times the contenders in interleaved rounds, so that drift and noise reach all of them alike. It
/// runs and throws as `measure` does, and also refuses an empty list or a repeated name.
Comparison compare(const std::vector<Contender>& contenders, const Options& options = {});

/// Judges any two measurements from the same comparison. Throws `UsageError` if their rounds do not
/// pair up.
Ratio ratio(const Measurement& contender, const Measurement& baseline,
            double tolerance = Options{}.tolerance);

/// The enumerator's name, which is also how it prints.
std::string_view to_string(CycleSource source) noexcept;
std::string_view to_string(Verdict verdict) noexcept;
std::ostream& operator<<(std::ostream& out, CycleSource source);
std::ostream& operator<<(std::ostream& out, Verdict verdict);
/// Tables for a terminal.
std::ostream& operator<<(std::ostream& out, const Measurement& measurement);
std::ostream& operator<<(std::ostream& out, const Comparison& comparison);

}  // namespace bulkhead::bench
