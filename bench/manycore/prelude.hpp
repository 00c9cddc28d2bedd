#pragma once

// Forced into every instrumented source. The sanitizer has no hook for the cycle counter or the
// pause instruction, so their builtins are renamed to functions of the simulator.

namespace manycore {

/// The virtual cycle counter.
unsigned long long read_cycle_counter() noexcept;

/// One turn of a spin loop.
void pause_core() noexcept;

}  // namespace manycore

// NOLINTBEGIN(bugprone-reserved-identifier): these are the compiler's names.
#define __builtin_ia32_rdtsc ::manycore::read_cycle_counter
#define __builtin_ia32_pause ::manycore::pause_core
// NOLINTEND(bugprone-reserved-identifier)
