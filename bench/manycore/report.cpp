#include "bench/manycore/report.hpp"

#include <cmath>
#include <cstdio>

#include "bench/manycore/run.hpp"
#include "bench/manycore/symbols.hpp"

namespace manycore {
namespace {

double ratio(std::uint64_t count, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(count) / static_cast<double>(whole);
}

Transfers transfers_of(const Measurement& run) {
  const CacheCounts& cache = run.cache;
  return {.total = ratio(cache.total.writes + cache.total.reads, run.operations),
          .hottest = ratio(cache.hottest[0].traffic.writes, run.operations)};
}

/// Leaves room for a change that only moves objects in memory, in steps of a hundredth.
double with_slack(double transfers) { return std::ceil(transfers * 115 + 5) / 100; }

const char* unit_of(const Figure& figure) {
  return figure.unit == Figure::Unit::microseconds ? "us" : "M/s";
}

void print_traffic(const Traffic& traffic, const Measurement& run) {
  std::printf("%.2f to write, %.2f to read, %.1f threads waiting",
              ratio(traffic.writes, run.operations), ratio(traffic.reads, run.operations),
              ratio(traffic.delay, run.window));
}

void print_source(const char* verb, CodeAddress address) {
  if (address != 0) std::printf("    %-7s at %s\n", verb, source_of(address).c_str());
}

void print_counts(const Measurement& run) {
  const KernelCounts& kernel = run.kernel;
  std::printf("  %lu operations on %d threads; %.1f entries a ring call\n", run.operations,
              run.busy_threads, ratio(kernel.ring_entries, kernel.ring_enters));
  std::printf("  For each operation: %.3f sleeps, %.3f wakes, %.3f membarriers\n  All lines: ",
              ratio(kernel.sleeps, run.operations), ratio(kernel.wakes, run.operations),
              ratio(kernel.barriers, run.operations));
  print_traffic(run.cache.total, run);
  std::puts("");
}

void print_hottest(const Measurement& run) {
  for (int rank = 0; const HotLine& line : run.cache.hottest) {
    if (line.traffic.writes == 0) break;
    std::printf("  Line %d: ", ++rank);
    print_traffic(line.traffic, run);
    std::printf(", %d writers\n", line.writers);
    for (const CodeAddress address : line.written_at) print_source("written", address);
    print_source("read", line.read_at);
  }
}

void print_slowest(const Measurement& run) {
  for (int rank = 0; const SlowAccess& access : run.cache.slowest) {
    if (access.at == 0) break;
    std::printf("  Slow access %d: ", ++rank);
    print_traffic(access.traffic, run);
    std::puts("");
    print_source("made", access.at);
  }
}

bool check_budget(const Scenario& scenario) {
  const auto run = measure(scenario, budget_workers);
  if (!run) return false;
  const Transfers used = transfers_of(*run);
  const Transfers& budget = scenario.budget;
  const bool holds = used.total <= budget.total && used.hottest <= budget.hottest;
  std::printf("%-22s%9.2f%9.2f%9.2f%9.2f  %s\n", scenario.name, used.total, budget.total,
              used.hottest, budget.hottest, holds ? "ok" : "OVER BUDGET");
  if (!holds) print_hottest(*run);
  return holds;
}

}  // namespace

bool report_rates(Selection scenarios, std::span<const int> worker_counts) {
  std::printf(
      "Simulated rates and times, with simulated line transfers for each operation in brackets.\n\n"
      "%-22s",
      "Workers");
  for (const int workers : worker_counts) std::printf("%23d", workers);
  std::puts("");
  bool all_ran = true;
  for (const Scenario* scenario : scenarios) {
    std::printf("%-22s", scenario->name);
    for (const int workers : worker_counts) {
      if (const auto run = measure(*scenario, workers)) {
        std::printf("%9.2f %-3s (%7.2f)", run->figure.value, unit_of(run->figure),
                    transfers_of(*run).total);
      } else {
        std::printf("%23s", "failed");
        all_ran = false;
      }
    }
    std::puts("");
  }
  return all_ran;
}

bool report_lines(Selection scenarios, std::span<const int> worker_counts) {
  std::puts("Every figure is simulated. Transfers to write and to read are for each operation.");
  bool all_ran = true;
  for (const Scenario* scenario : scenarios) {
    for (const int workers : worker_counts) {
      const auto run = measure(*scenario, workers);
      all_ran = all_ran && run;
      if (!run) continue;
      std::printf("\n%s on %d simulated workers: %.2f %s\n", scenario->name, workers,
                  run->figure.value, unit_of(run->figure));
      print_counts(*run);
      print_hottest(*run);
      print_slowest(*run);
    }
  }
  return all_ran;
}

bool check_budgets(Selection scenarios) {
  std::printf("Simulated line transfers for each operation, on %d workers.\n\n", budget_workers);
  std::printf("%-22s%9s%9s%9s%9s\n", "Scenario", "Total", "Budget", "Hottest", "Budget");
  bool all_hold = true;
  for (const Scenario* scenario : scenarios) all_hold = check_budget(*scenario) && all_hold;
  return all_hold;
}

bool print_budgets(Selection scenarios) {
  bool all_ran = true;
  for (const Scenario* scenario : scenarios) {
    const auto run = measure(*scenario, budget_workers);
    all_ran = all_ran && run;
    if (!run) continue;
    const Transfers used = transfers_of(*run);
    std::printf("    {\"%s\", %s, {%.2f, %.2f}},\n", scenario->name, scenario->name,
                with_slack(used.total), with_slack(used.hottest));
  }
  return all_ran;
}

}  // namespace manycore
