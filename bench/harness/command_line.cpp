#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <sstream>
#include <system_error>

#include "bench/harness/baseline.hpp"
#include "bench/harness/flags.hpp"
#include "bench/harness/gate.hpp"
#include "bench/harness/other_build.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::detail {
namespace {

constexpr int exit_failed = 1, exit_could_not_run = 2;

void show_progress(std::string_view name, std::size_t number, std::size_t total) {
  std::cerr << '[' << number << '/' << total << "] " << terminal_text(name) << '\n';
}

void check_written(const std::ostream& out, const std::string& path) {
  if (!out) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

void write_report(std::ostream& out, const bench::Report& report, const ReportFormat& format) {
  if (format.name == "json") {
    write_json(out, report, format.layout);
  } else if (format.name == "csv") {
    write_csv(out, report, format.layout);
  } else {
    out << headline(report.build) << "\n\n" << report;
  }
}

/// Does nothing without a path. If `write` throws, the old file stays.
void save_output(const std::string& path, const auto& write) {
  if (path.empty()) return;
  std::ostringstream text;
  write(text);
  std::ofstream file(path);
  file << text.str();
  file.close();
  check_written(file, path);
}

int exit_status(const bench::Report& report, const SuiteFlags& flags) {
  const bool compares = flags.baseline_path || flags.other_program;
  if (compares && report.failures.empty() && std::ranges::none_of(report.changes, was_compared)) {
    throw UsageError("nothing was compared: no result has the same name in both builds");
  }
  if (!flags.limit) return report.failures.empty() ? 0 : exit_failed;
  const GateDecision gate = decide_gate(report, *flags.limit, flags.allow_missing);
  std::cerr << gate.line << '\n';
  return gate.passed ? 0 : exit_failed;
}

int run_and_report(const bench::Suite& suite, SuiteFlags flags) {
  // What can go wrong should do so now, rather than after a long run.
  std::optional<SavedResults> baseline;
  std::optional<OtherBuild> other;
  if (flags.baseline_path) baseline = read_baseline(*flags.baseline_path);
  if (flags.other_program)
    other.emplace(*flags.other_program, flags.measuring_flags, flags.timeout);
  for (const std::string& path : {flags.out_path, flags.chart_path}) {
    // Appending spares the old results until there are new.
    if (!path.empty()) check_written(std::ofstream(path, std::ios::app), path);
  }

  if (!flags.quiet) flags.settings.progress = show_progress;
  bench::Report report = suite.run(flags.settings);
  for (const auto& [key, value] : flags.context) report.context[key] = value;
  const double limit = flags.limit.value_or(0.05);
  if (other) other->compare(report, suite, flags.settings, limit);
  if (baseline) {
    report.changes = changes_from_baseline(*baseline, report, suite, flags.settings, limit);
    for (const std::string& warning : baseline_warnings(*baseline, report.build)) {
      std::cerr << "warning: " << warning << '\n';
    }
  }

  write_report(std::cout, report, flags.shown);
  save_output(flags.out_path, [&](std::ostream& out) { write_report(out, report, flags.saved); });
  check_written(std::cout.flush(), "the standard output");
  const int status = exit_status(report, flags);
  save_output(flags.chart_path, [&](std::ostream& out) { write_chart(out, report); });
  return status;
}

}  // namespace
}  // namespace bulkhead::detail

int bulkhead::bench::Suite::main(int argc, const char* const* argv) const {
  try {
    const std::optional<detail::SuiteFlags> flags = detail::parse_suite_flags(argc, argv);
    if (!flags) return 0;
    const std::vector<const Benchmark*> selected = select(flags->settings.filter);
    if (selected.empty()) {
      throw UsageError("no benchmark matches \"" + flags->settings.filter + "\"; try --list");
    }
    if (flags->list) {
      for (const Benchmark* each : selected) std::cout << detail::terminal_text(each->name) << '\n';
      return 0;
    }
    const auto in_sweep = [](const Benchmark* each) { return each->sweep.has_value(); };
    if (!flags->chart_path.empty() && std::ranges::none_of(selected, in_sweep)) {
      throw UsageError("--chart draws sweeps, and none is selected");
    }
    return detail::run_and_report(*this, *flags);
  } catch (const std::exception& error) {
    std::cerr << "error: " << detail::terminal_text(error.what()) << '\n';
    return detail::exit_could_not_run;
  }
}
