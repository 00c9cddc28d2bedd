#pragma once

// The formulas behind the advice. Each `add_` function writes its working into `arithmetic`.

#include <string>

#include "tools/command/evidence.hpp"

namespace bulkhead::detail::command {

inline constexpr double largest_capacity = 1 << 30;

std::string integer(double number);
/// Rounds up, but not for an error in the last bits.
double round_up(double number);

/// How long jobs run: lately, or else since the start.
const Histogram& run_times(const Evidence& pool);
/// By Little's law, how many operations were in a stage, in the mean.
double population(const Evidence& pool, const Histogram& stage);
std::string load_line(const Evidence& pool);

/// A queue that is served at `rate` delays its last job by length / rate.
double add_capacity(Lines& arithmetic, const Evidence& pool, double rate);
void add_timeout(Lines& arithmetic, const Evidence& pool, const Histogram& runs);
/// The threads at which a blocking pool's own computing would fill the CPUs.
double add_thread_ceiling(Lines& arithmetic, const Evidence& pool);
double add_thread_need(Lines& arithmetic, const Evidence& pool);

/// All that apply, for a pool that is not held up.
Lines size_up(const Evidence& pool);

}  // namespace bulkhead::detail::command
