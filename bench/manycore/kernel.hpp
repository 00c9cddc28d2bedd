#pragma once

#include <cstdint>
#include <ctime>

#include "bench/manycore/measurement.hpp"

// Stand-ins for the kernel. Clocks, futexes and barriers are simulated. IO is done by the real
// kernel at a fixed virtual cost, but never waited for there, which would stop every fibre.

namespace manycore {

/// The virtual time at which the clocks show `reading`.
Time deadline_at(const timespec& reading) noexcept;

/// FUTEX_WAIT. Returns 0, -EAGAIN or -ETIMEDOUT.
int futex_wait(const std::uint32_t& word, std::uint32_t expected, Time deadline = never) noexcept;

/// FUTEX_WAKE. Returns how many it woke.
int futex_wake(const std::uint32_t& word, int most) noexcept;

/// A call of the real kernel, which costs no virtual time. An error is returned negated.
long real_system_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                      long f = 0) noexcept;

/// The counts so far, which the caller may reset.
KernelCounts& kernel_counts() noexcept;

}  // namespace manycore
