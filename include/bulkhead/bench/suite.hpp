#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "bulkhead/bench/curve.hpp"
#include "bulkhead/bench/latency.hpp"
#include "bulkhead/bench/measure.hpp"

namespace bulkhead::bench {

/// How the benchmarks were compiled, which need not be how the harness was.
struct Build {
#ifdef __clang__
  std::string compiler = __VERSION__;
#else
  std::string compiler = "GCC " __VERSION__;
#endif
#ifdef __OPTIMIZE__
  bool optimized = true;
#else
  bool optimized = false;
#endif
};

/// A benchmark that threw, and what it said.
struct Failure {
  std::string name, message;
};

/// A benchmark that chose not to run, or measured nothing, and why.
struct Skip {
  std::string name, reason;
};

/// One figure against the same one of another build, from `--baseline` or `--against`.
struct TimeChange {
  std::string name{};
  /// If one is absent, so was the figure in that build, and nothing was compared.
  std::optional<double> baseline_ns{}, wall_ns{};
  Summary time{};  ///< This build's time over the other's: above 1 is slower.
  /// `slower` and `faster` are by more than the gate's limit; `same` is no slower than that.
  Verdict verdict = Verdict::unclear;
  bool hangs = false;  ///< Requests were left unfinished, and in the other build none were.
  /// The share of requests that failed has risen by more than the limit, in percentage points.
  bool fails = false;
};

/// All that a run of a suite found.
struct Report {
  Build build{};
  std::map<std::string, std::string> context{};  ///< Your own facts about the run.
  std::vector<Measurement> measurements{};
  std::vector<Ratio> ratios{};
  std::vector<Latency> latencies{};
  std::vector<Failure> failures{};
  std::vector<Skip> skips{};
  std::vector<Curve> curves{};  ///< Of the sweeps.
  std::vector<TimeChange> changes{};
};

/// Tables for a terminal.
std::ostream& operator<<(std::ostream& out, const Report& report);

/// Google Benchmark's format, with a description of this machine.
void write_json(std::ostream& out, const Report& report);

/// An SVG image with a panel for each sweep. Throws `UsageError` if the report has no curves.
void write_chart(std::ostream& out, const Report& report);

/// What the command line decides. A value given here overrides every benchmark's own.
struct Settings {
  std::string filter{};  ///< A regular expression to find in a benchmark's name.
  std::optional<Duration> time{};
  std::optional<std::size_t> rounds{};
  std::optional<int> cpu{};
  bool smoke = false;  ///< Calls each body once, to show that it runs.
  std::function<void(std::string_view name, std::size_t number, std::size_t total)> progress{};
  std::optional<Duration> warm_up{};
  std::optional<std::size_t> batch{};
  std::size_t repetitions = 1;  ///< Measures this many times as long, and at least as many rounds.
};

/// Takes measurements for one benchmark and adds them to the report, under the benchmark's name
/// followed by "/label" or "/contender". Use it on the thread that runs the benchmark. Each member
/// throws as the free function of its name does, and `UsageError` for a name that was measured
/// already.
class Run {
 public:
  Measurement measure(const Body& body, const Options& options = {});
  Measurement measure(std::string_view label, const Body& body, const Options& options = {});
  Comparison compare(const std::vector<Contender>& contenders, const Options& options = {});
  Latency measure_latency(const Service& service, const Load& load = {});
  Latency measure_latency(std::string_view label, const Service& service, const Load& load = {});
  /// Leaves the benchmark, by an exception that is no `std::exception`, and reports it as skipped.
  /// What it has measured so far stays.
  [[noreturn]] void skip(std::string reason);

 private:
  friend class Suite;
  Run(std::string name, const Settings& settings, Report& report)
      : name_(std::move(name)), settings_(settings), report_(report) {}

  std::string full_name(std::string_view label) const;
  std::string unused_name(std::string_view label) const;

  std::string name_;
  const Settings& settings_;
  Report& report_;
};

/// Named benchmarks, which run one after another on the calling thread. For one thread at a time.
class Suite {
 public:
  explicit Suite(Build build = {}) : build_(std::move(build)) {}

  /// `benchmark` runs only if selected. Its locals are the set-up; if it throws, it has failed.
  /// Throws `UsageError` if the name is empty or taken, or there is no function.
  void add(std::string name, std::function<void(Run&)> benchmark);

  /// Adds "name/value", which calls `benchmark(run, value)`, for each number or string.
  template <class Values = std::initializer_list<std::int64_t>, class F>
  void sweep(const std::string& name, const Values& values, F benchmark) {
    for (const auto& value : values) {
      add(name + '/' + label_of(value),
          [benchmark, value](Run& run) mutable { benchmark(run, value); });
      benchmarks_.back().sweep = name;
      if constexpr (std::is_arithmetic_v<std::remove_cvref_t<decltype(value)>>) {
        benchmarks_.back().value = static_cast<double>(value);
      }
    }
  }

  /// Fits each curve of a sweep to `complexity`, or to the one that suits it best. Throws
  /// `UsageError` unless a sweep of this name has been added, over two positive numbers or more.
  void fit(const std::string& sweep, std::optional<Complexity> complexity = {});

  /// Adds a fact, such as a commit, to the report's context.
  void set_context(std::string key, std::string value);

  /// The names that match. Throws `UsageError` if `filter` is not a regular expression.
  std::vector<std::string> list(const std::string& filter = {}) const;
  /// Runs the benchmarks that match. Throws as `list` does; what a benchmark throws goes into
  /// `failures`.
  Report run(const Settings& settings = {}) const;

  /// The whole program: flags, progress, table and JSON. Returns the exit status.
  int main(int argc, const char* const* argv) const;

 private:
  struct Benchmark {
    std::string name;
    std::function<void(Run&)> function;
    std::optional<std::string> sweep{};
    std::optional<double> value{};  ///< In a sweep over numbers.
  };

  static std::string shortest_text(double value);

  template <class T>
  static std::string label_of(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      return shortest_text(static_cast<double>(value));
    } else if constexpr (std::is_integral_v<T>) {
      return std::to_string(value);
    } else {
      return std::string(value);
    }
  }

  std::vector<const Benchmark*> select(const std::string& filter) const;
  static void run_one(const Benchmark& benchmark, const Settings& settings, Report& report);

  Build build_;
  std::map<std::string, std::string> context_;
  std::vector<Benchmark> benchmarks_;
  std::map<std::string, std::optional<Complexity>> fits_;
};

/// `first`, `first * factor` and so on, ending with `last`. Throws `UsageError` unless 1 <= `first`
/// <= `last` and `factor` >= 2.
std::vector<std::int64_t> powers(std::int64_t first, std::int64_t last, std::int64_t factor = 2);

}  // namespace bulkhead::bench
