#pragma once

#include <span>
#include <string_view>

#include "bench/manycore/measurement.hpp"

namespace manycore {

/// Transfers of cache lines for each operation: what a path costs, or the most that it may.
struct Transfers {
  double total = 0;    ///< Of all lines, to readers and to writers.
  double hottest = 0;  ///< Of the one line that is taken for writing most often, to writers.
};

/// One path through the library, under load.
struct Scenario {
  const char* name;
  Figure (*run)();   ///< Starts the load and measures it. The load never ends.
  Transfers budget;  ///< On `budget_workers` workers.
};

/// The size of the whole simulated machine.
inline constexpr int max_workers = 128;

/// The number of workers for which the budgets hold.
inline constexpr int budget_workers = 32;

/// The scenarios that run when none is named.
std::span<const Scenario> standard_scenarios() noexcept;

/// One of those, or "planted_counter", which must fail its budget. Null for any other name.
const Scenario* find_scenario(std::string_view name) noexcept;

/// Whether the simulated machine comes in this size: whole groups of 8 cores, evenly on its nodes.
constexpr bool is_machine_size(int workers) noexcept {
  if (workers <= 8) return workers > 0;
  return workers <= max_workers && workers % (workers <= 64 ? 8 : 16) == 0;
}

/// Starts the runtime on a machine of that size. A scenario runs after this, in the same process.
void start_runtime(int workers);

}  // namespace manycore
