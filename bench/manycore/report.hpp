#pragma once

#include <span>

#include "bench/manycore/scenarios.hpp"

// Each report runs its scenarios and prints as it goes. It returns false if any of them failed.

namespace manycore {

/// The scenarios that a report covers.
using Selection = std::span<const Scenario* const>;

/// A table with a row for each scenario and a column for each number of workers.
bool report_rates(Selection scenarios, std::span<const int> worker_counts);

/// Each run's counts, its hottest cache lines and its slowest accesses.
bool report_lines(Selection scenarios, std::span<const int> worker_counts);

/// Each scenario against its budget. One that exceeds it fails, and its hottest lines are named.
bool check_budgets(Selection scenarios);

/// Rows for the table in scenarios.cpp, with budgets a little above the current figures.
bool print_budgets(Selection scenarios);

}  // namespace manycore
