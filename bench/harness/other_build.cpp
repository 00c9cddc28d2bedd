#include "bench/harness/other_build.hpp"

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <stdexcept>

#include "bench/harness/benchmark_index.hpp"
#include "bench/harness/name_filter.hpp"
#include "bench/harness/output.hpp"
#include "bench/harness/suite_process.hpp"

namespace bulkhead::detail {
namespace {

/// Until both have ended.
void take_turns(SuiteProcess& first, SuiteProcess& second) {
  const auto in_rounds = [](const SuiteProcess& process) {
    return process.request() && process.request()->kind == TurnRequest::go_on;
  };
  while (first.request() || second.request()) {
    const bool meeting = !in_rounds(first) && !in_rounds(second);
    const TurnGrant grant{(first.request() ? first : second).request()->cpu};
    for (SuiteProcess* process : {&first, &second}) {
      if (meeting ? process->request().has_value() : in_rounds(*process)) process->grant(grant);
    }
  }
}

SavedResults results_from(const SuiteProcess& process, const std::string& program) {
  SavedResults results = parse_results(process.output(), "the output of " + in_quotes(program));
  if (!results.failures.empty()) {
    throw std::runtime_error("in " + in_quotes(program) + ": " + results.failures[0].message);
  }
  return results;
}

}  // namespace

OtherBuild::OtherBuild(std::string program, std::vector<std::string> flags, Duration timeout)
    : program_(std::move(program)),
      own_program_(std::filesystem::read_symlink("/proc/self/exe")),
      flags_(std::move(flags)),
      timeout_(timeout),
      listed_(list(program_)),
      own_listed_(list(own_program_)) {}

std::vector<std::string> OtherBuild::list(const std::string& program) const {
  // Or a program that always passes --against to its suite would start copies without end.
  if (TurnTaker::from_environment()) throw UsageError("a run that --against started cannot use it");
  const SuiteProcess process(program, {"--list"}, SuiteProcess::Keep::standard_output, timeout_);
  std::istringstream lines(process.output());
  std::vector<std::string> names;
  for (std::string line; std::getline(lines, line);) names.push_back(line);
  if (names.empty() || process.request()) {
    throw std::runtime_error(in_quotes(program) + " printed no benchmarks for --list");
  }
  return names;
}

bool OtherBuild::has(const std::string& benchmark) const {
  return std::ranges::count(listed_, terminal_text(benchmark)) != 0;
}

void OtherBuild::compare(bench::Report& report, const bench::Suite& suite,
                         const bench::Settings& settings, double limit) const {
  const std::vector<std::string> benchmarks = suite.list(settings.filter);
  for (std::size_t i = 0; i < benchmarks.size(); ++i) {
    const std::string& name = benchmarks[i];
    if (!has(name) || std::ranges::count(report.failures, name, &bench::Failure::name) != 0)
      continue;
    if (settings.progress)
      settings.progress(name + " against " + program_, i + 1, benchmarks.size());
    try {
      for (bench::TimeChange& change : changes_of(name, limit)) {
        report.changes.push_back(std::move(change));
      }
    } catch (const std::exception& error) {
      report.failures.push_back({name, error.what()});
    }
  }
  const BenchmarkIndex index(benchmarks);
  const SavedResults results = results_of(report);
  for (const GatedTime& time : results.times) {
    const std::string owner = index.owner_of(time.name);
    if (!has(owner)) {
      report.changes.push_back({time.name, {}, time.ns});
    } else if (std::ranges::count(report.changes, time.name, &bench::TimeChange::name) == 0 &&
               std::ranges::count(report.failures, owner, &bench::Failure::name) == 0) {
      report.failures.push_back({owner, "the processes that --against started did not measure " +
                                            in_quotes(time.name) +
                                            "; they get none of the program's own flags"});
    }
  }
  const NameFilter selects(settings.filter);
  for (const std::string& name : listed_) {
    if (selects(name) && std::ranges::count(own_listed_, name) == 0)
      report.changes.push_back({name});
  }
}

std::vector<bench::TimeChange> OtherBuild::changes_of(const std::string& benchmark,
                                                      double limit) const {
  constexpr std::size_t most_pairs = 30;
  const auto settled = [limit](const bench::TimeChange& change) {
    return is_settled(change, limit);
  };
  for (std::vector<PairedResults> pairs;;) {
    pairs.push_back(run_pair(benchmark, pairs.size() % 2 == 0));
    std::vector<bench::TimeChange> changes = paired_changes(pairs, limit);
    if (pairs.size() == most_pairs || std::ranges::all_of(changes, settled)) return changes;
  }
}

PairedResults OtherBuild::run_pair(const std::string& benchmark, bool this_build_first) const {
  std::vector<std::string> arguments = flags_;
  arguments.insert(arguments.end(), {"--quiet", "--filter=" + NameFilter::exactly(benchmark)});
  const auto start = [&](bool this_build) {
    return SuiteProcess(this_build ? own_program_ : program_, arguments, SuiteProcess::Keep::json,
                        timeout_);
  };
  SuiteProcess first = start(this_build_first), second = start(!this_build_first);
  take_turns(first, second);
  return {results_from(this_build_first ? second : first, program_),
          results_from(this_build_first ? first : second, own_program_)};
}

}  // namespace bulkhead::detail
