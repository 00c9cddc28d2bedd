#pragma once

#include <cstddef>

#include "bench/manycore/measurement.hpp"

// A cache line has one writer or any number of readers. Writers queue for it. A reader waits for
// the writers that are queued, and delays nobody. Caches never evict.

namespace manycore {

/// What an instruction does to memory.
enum class Access {
  read,
  write,   ///< Buffered: the thread goes on while the line is on its way.
  locked,  ///< A read-modify-write, which waits for earlier writes and then for the line.
};

/// The call of the function that this is inlined into. A return address is one past that call.
[[gnu::always_inline]] inline CodeAddress caller() noexcept {
  return reinterpret_cast<CodeAddress>(__builtin_return_address(0)) - 1;
}

/// Charges the running fibre for a plain access. Others may run before it returns.
void charge_plain(Access access, const volatile void* address, CodeAddress at) noexcept;

/// The same for an atomic access, which also waits for its turn. The caller must then make the
/// access at once.
void charge_atomic(Access access, const volatile void* address, CodeAddress at) noexcept;

/// Charges one plain access for each line of a range.
void charge_range(Access access, const void* start, std::size_t bytes, CodeAddress at) noexcept;

/// Charges for a sequentially consistent fence.
void charge_fence() noexcept;

/// Zeroes the counts. The lines stay where they are.
void reset_cache_counts() noexcept;

/// The counts since the last reset.
CacheCounts cache_counts() noexcept;

}  // namespace manycore
