#include "bench/harness/baseline.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <tuple>
#include <utility>

#include "bench/harness/benchmark_index.hpp"
#include "bench/harness/changes.hpp"
#include "bench/harness/name_filter.hpp"
#include "runtime/base/small_file.hpp"

namespace bulkhead::detail {
namespace {

/// Noise leaves no request unfinished, so a hang is never in doubt.
bool may_be_slower(const bench::TimeChange& change) {
  return was_compared(change) && !change.hangs &&
         (change.verdict == bench::Verdict::slower || change.verdict == bench::Verdict::unclear);
}

/// For a figure whose benchmark may be gone, and may be named by any part of it.
bool may_be_selected(std::string_view figure, const NameFilter& selects) {
  if (figure.ends_with("_p50")) figure.remove_suffix(4);
  for (; !selects(std::string(figure)); figure = figure.substr(0, figure.rfind('/'))) {
    if (figure.find('/') == figure.npos) return false;
  }
  return true;
}

}  // namespace

SavedResults read_baseline(const std::string& path) {
  const std::string source = "the baseline " + in_quotes(path);
  const OwnedFd file = open_to_read(path.c_str());
  const std::optional<std::string> text = file ? read_rest(file) : std::nullopt;
  if (!text) throw std::system_error(errno, std::generic_category(), "cannot read " + source);
  SavedResults baseline = parse_results(*text, source);
  if (baseline.times.empty()) throw UsageError(source + " holds no times to compare with");
  return baseline;
}

std::vector<bench::TimeChange> changes_from_baseline(const SavedResults& baseline,
                                                     bench::Report& report,
                                                     const bench::Suite& suite,
                                                     bench::Settings settings, double limit) {
  const std::vector<std::string> names = suite.list();
  const BenchmarkIndex benchmarks(names);
  const NameFilter selects(settings.filter);
  std::vector<bench::TimeChange> changes = unpaired_changes(baseline, results_of(report), limit);
  std::erase_if(changes, [&](const bench::TimeChange& change) {
    const std::string owner = benchmarks.owner_of(change.name);
    const bool is_known = std::ranges::count(names, owner) != 0;
    return !change.wall_ns && !selects(owner) && (is_known || !may_be_selected(owner, selects));
  });

  // Noise passes and only adds time, so a doubtful figure keeps the best of a few runs.
  constexpr int reruns = 3;
  for (int rerun = 0; rerun < reruns; ++rerun) {
    std::vector<std::string> filters;
    for (const bench::TimeChange& change : changes) {
      if (!may_be_slower(change)) continue;
      filters.push_back(NameFilter::exactly(benchmarks.owner_of(change.name)));
    }
    filters.erase(std::unique(filters.begin(), filters.end()), filters.end());
    for (const std::string& filter : filters) {
      settings.filter = filter;
      const SavedResults results = results_of(suite.run(settings));
      if (!results.failures.empty() && std::ranges::count(report.failures, results.failures[0].name,
                                                          &bench::Failure::name) == 0) {
        report.failures.push_back(results.failures[0]);
      }
      for (bench::TimeChange& again : unpaired_changes(baseline, results, limit)) {
        const auto first = std::ranges::find(changes, again.name, &bench::TimeChange::name);
        if (first == changes.end() || !may_be_slower(*first) || !was_compared(again)) continue;
        const bool is_better =
            std::tie(again.fails, again.wall_ns) < std::tie(first->fails, first->wall_ns);
        if (again.hangs || is_better) *first = std::move(again);
      }
    }
  }
  return changes;
}

std::vector<std::string> baseline_warnings(const SavedResults& baseline,
                                           const bench::Build& build) {
  const SavedResults here = results_of({.build = build});
  std::vector<std::string> warnings;
  const auto check = [&](const char* what, std::string SavedResults::* fact) {
    if ((baseline.*fact).empty() || baseline.*fact == here.*fact) return;
    warnings.push_back(std::string("the baseline's ") + what + " is " + in_quotes(baseline.*fact) +
                       ", and this run's " + in_quotes(here.*fact));
  };
  check("CPU", &SavedResults::cpu_model);
  check("build type", &SavedResults::build_type);
  return warnings;
}

}  // namespace bulkhead::detail
