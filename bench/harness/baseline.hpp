#pragma once

#include <string>
#include <vector>

#include "bench/harness/saved_results.hpp"

namespace bulkhead::detail {

/// Throws `UsageError` or `std::system_error`, which name the file, unless it holds some times.
SavedResults read_baseline(const std::string& path);

/// The changes from `baseline` to `report`, which `suite` gave under `settings`. A figure counts as
/// slower only if it stays so when its benchmark is run again. What fails then is added to
/// `report`.
std::vector<bench::TimeChange> changes_from_baseline(const SavedResults& baseline,
                                                     bench::Report& report,
                                                     const bench::Suite& suite,
                                                     bench::Settings settings, double limit);

/// What besides the code may explain a change.
std::vector<std::string> baseline_warnings(const SavedResults& baseline, const bench::Build& build);

}  // namespace bulkhead::detail
