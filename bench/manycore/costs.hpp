#pragma once

#include <cstdint>

namespace manycore {

/// Virtual time, in picoseconds.
using Time = std::uint64_t;

/// The unit in which costs are stated.
inline constexpr Time nanosecond = 1000;

/// The deadline of a wait that has none.
inline constexpr Time never = ~Time{0};

/// How far a thread that only reads or computes may run ahead of the others. Without some lead,
/// every access would switch fibres.
inline constexpr Time allowed_lead = 100 * nanosecond;

/// What the simulated machine charges. README.md explains the rules.
namespace cost {

/// A load or a store.
inline constexpr Time access = nanosecond / 2;
/// An atomic read-modify-write or a full fence, once the thread's earlier stores have landed.
inline constexpr Time locked = 5 * nanosecond;
/// Moving a cache line between any two cores.
inline constexpr Time transfer = 100 * nanosecond;

/// The rdtsc instruction.
inline constexpr Time cycle_counter = 7 * nanosecond;
/// The pause instruction.
inline constexpr Time pause = 25 * nanosecond;
/// clock_gettime.
inline constexpr Time clock = 20 * nanosecond;
/// sched_yield.
inline constexpr Time yield = 300 * nanosecond;
/// pthread_create.
inline constexpr Time thread_start = 10'000 * nanosecond;

/// Entering the kernel for a futex or a ring.
inline constexpr Time kernel_entry = 200 * nanosecond;
/// Any other system call, or one entry of a ring.
inline constexpr Time kernel_work = 500 * nanosecond;
/// What a futex wake costs its caller for each thread that it wakes.
inline constexpr Time waking = 800 * nanosecond;
/// From a wake until the woken thread runs.
inline constexpr Time wake_delay = 5000 * nanosecond;

/// An expedited membarrier.
inline constexpr Time barrier = 1500 * nanosecond;
/// What it costs its caller for each thread that it interrupts.
inline constexpr Time interrupting = 30 * nanosecond;
/// What it costs each of those threads.
inline constexpr Time interrupted = 500 * nanosecond;

}  // namespace cost
}  // namespace manycore
