#pragma once

#include <array>
#include <cstdint>

#include "bench/manycore/costs.hpp"

// Plain data, since it travels through a pipe from the process that simulates.

namespace manycore {

/// The times that cache lines changed hands.
struct Traffic {
  std::uint64_t writes = 0;  ///< Transfers to a core that writes. They take turns.
  std::uint64_t reads = 0;   ///< Transfers to a core that reads. They overlap.
  Time delay = 0;            ///< From asking for a line to getting it, summed.
};

/// An address inside an instrumented call, or 0 for none.
using CodeAddress = std::uintptr_t;

/// One of the cache lines that were taken for writing most often.
struct HotLine {
  Traffic traffic;
  int writers = 0;                          ///< The threads that took it for writing.
  std::array<CodeAddress, 3> written_at{};  ///< The most frequent first.
  CodeAddress read_at = 0;                  ///< The most frequent.
};

/// One of the accesses that waited longest, over all of the lines that it touched.
struct SlowAccess {
  Traffic traffic;
  CodeAddress at = 0;
};

/// The counts of the cache model. Unused entries are zero.
struct CacheCounts {
  Traffic total;
  std::array<HotLine, 6> hottest{};
  std::array<SlowAccess, 3> slowest{};
};

/// The counts of the kernel's stand-ins.
struct KernelCounts {
  std::uint64_t sleeps = 0;        ///< Futex waits that slept.
  std::uint64_t wakes = 0;         ///< Futex wakes, whether or not they found a sleeper.
  std::uint64_t barriers = 0;      ///< Expedited membarriers.
  std::uint64_t ring_enters = 0;   ///< Calls of io_uring_enter.
  std::uint64_t ring_entries = 0;  ///< What those calls submitted.
};

/// The headline of a scenario.
struct Figure {
  enum class Unit { millions_a_second, microseconds };

  double value = 0;
  Unit unit = Unit::millions_a_second;
};

/// All that is known of one scenario on one number of workers.
struct Measurement {
  Figure figure;
  Time window = 0;               ///< The time over which the rest was counted.
  std::uint64_t operations = 0;  ///< Those that ended in the window.
  int busy_threads = 0;          ///< Those that did some of the scenario's work.
  CacheCounts cache;
  KernelCounts kernel;
};

}  // namespace manycore
