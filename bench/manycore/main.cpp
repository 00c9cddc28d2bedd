#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/manycore/report.hpp"
#include "bench/manycore/run.hpp"
#include "bench/manycore/scenarios.hpp"

namespace manycore {
namespace {

constexpr int exit_failed = 1;
constexpr int exit_could_not_run = 2;
constexpr int exit_skipped = 77;

struct Options {
  std::vector<std::string> names;
  std::vector<int> workers;
  bool lines = false;
  bool check = false;
  bool print_budgets = false;
  bool list = false;
};

void declare(CLI::App& app, Options& options) {
  app.add_option("scenario", options.names, "The scenarios to run (default: all)");
  auto* workers = app.add_option("-w,--workers", options.workers,
                                 "Numbers of workers (default: 2,8,32,128; with --lines, 128)")
                      ->delimiter(',')
                      ->allow_extra_args(false);
  auto* mode = app.add_option_group("Instead of the table of rates")->require_option(0, 1);
  mode->add_flag("--lines", options.lines, "Name the hottest cache lines by file and line");
  mode->add_flag("--check", options.check, "Fail if a scenario exceeds its budget")
      ->excludes(workers);
  mode->add_flag("--print-budgets", options.print_budgets, "Print new rows for scenarios.cpp")
      ->excludes(workers);
  mode->add_flag("--list", options.list, "Print the names of the scenarios");
}

const Scenario& scenario_named(const char* name) {
  if (const Scenario* found = find_scenario(name)) return *found;
  throw std::invalid_argument(std::string("there is no scenario '") + name + "'; see --list");
}

int checked_size(int workers) {
  if (is_machine_size(workers)) return workers;
  throw std::invalid_argument(
      "workers must be 1 to 8, a multiple of 8 up to 64, or a multiple of 16 up to 128");
}

std::vector<const Scenario*> selection_of(const Options& options) {
  std::vector<const Scenario*> scenarios;
  scenarios.reserve(standard_scenarios().size());
  for (const std::string& name : options.names) scenarios.push_back(&scenario_named(name.c_str()));
  if (scenarios.empty()) {
    for (const Scenario& scenario : standard_scenarios()) scenarios.push_back(&scenario);
  }
  return scenarios;
}

std::vector<int> worker_counts_of(const Options& options) {
  for (const int workers : options.workers) checked_size(workers);
  if (!options.workers.empty()) return options.workers;
  return options.lines ? std::vector{max_workers} : std::vector{2, 8, 32, max_workers};
}

int obey(const Options& options) {
  const auto scenarios = selection_of(options);
  const auto workers = worker_counts_of(options);
  if (options.list) {
    for (const Scenario* scenario : scenarios) std::puts(scenario->name);
    return 0;
  }
  if (const auto missing = missing_from_host()) {
    std::printf("Skipped: the simulator needs %s.\n", missing->c_str());
    return exit_skipped;
  }
  if (!fix_addresses()) {
    if (options.check || options.print_budgets) {
      std::puts("Skipped: budgets need fixed addresses, and this host forbids personality(2).");
      return exit_skipped;
    }
    std::fputs("This host forbids fixed addresses, so the figures may vary.\n", stderr);
  }
  if (options.check) return check_budgets(scenarios) ? 0 : exit_failed;
  if (options.print_budgets) return print_budgets(scenarios) ? 0 : exit_failed;
  return (options.lines ? report_lines : report_rates)(scenarios, workers) ? 0 : exit_failed;
}

int run_command(int argc, char** argv) {
  // Before anything that depends on the options is allocated.
  if (argc == 4 && argv[1] == child_flag) {
    run_as_child(scenario_named(argv[2]), checked_size(std::atoi(argv[3])));
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  CLI::App app("Runs Bulkhead on a simulated machine of up to 128 cores.", "bulkhead-manycore");
  Options options;
  declare(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_could_not_run;
  }
  return obey(options);
}

}  // namespace
}  // namespace manycore

int main(int argc, char** argv) {
  try {
    return manycore::run_command(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bulkhead-manycore: %s\n", error.what());
    return manycore::exit_could_not_run;
  }
}
