#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "bench/manycore/measurement.hpp"
#include "bench/manycore/scenarios.hpp"

// A simulation never ends, and where its objects lie decides which of them share a line. So each
// run is a new process of this program, which starts from the same memory every time.

namespace manycore {

/// The first argument of such a process. The scenario and the number of workers follow.
inline constexpr std::string_view child_flag = "--child";

/// What this host lacks that a simulation needs, if anything.
std::optional<std::string> missing_from_host();

/// Turns off address randomisation for later runs. Returns false if the host forbids that.
bool fix_addresses() noexcept;

/// Simulates in a new process. If that fails, says why on the standard error and returns nothing.
std::optional<Measurement> measure(const Scenario& scenario, int workers);

/// The other side of `measure`: simulates, writes the result to the standard output, and exits.
[[noreturn]] void run_as_child(const Scenario& scenario, int workers);

}  // namespace manycore
