#pragma once

#include <cstdint>

#include "bench/manycore/measurement.hpp"

// What a scenario may ask of the simulated machine. None of it touches a simulated cache line.

namespace manycore {

/// Computes for a while, on nothing that is shared.
void compute(std::uint64_t nanoseconds) noexcept;

/// Counts one of the scenario's operations as done.
void count_operation() noexcept;

/// The calling thread's clock, read for free.
Time virtual_now() noexcept;

/// Sets what getcpu tells the calling thread.
void place_self(int cpu, int node) noexcept;

/// The same for the thread of this rank, by age, among those whose names begin with `pool`.
void place_thread(const char* pool, int rank, int cpu, int node) noexcept;

/// Zeroes every count.
void open_window() noexcept;

/// Millions of operations a second since `open_window`.
double rate_in_window() noexcept;

/// The counts since `open_window`, under the given headline.
Measurement close_window(Figure figure) noexcept;

}  // namespace manycore
