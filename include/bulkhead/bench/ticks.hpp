#pragma once

#include <cstdint>

namespace bulkhead::detail {

/// Waits for earlier instructions to finish, and holds later ones back until the timer is read.
[[gnu::always_inline]] inline std::uint64_t fenced_ticks() noexcept {
#if defined(__x86_64__)
  // The first fence orders the read as RDTSCP would, which not every CPU has.
  std::uint32_t low = 0, high = 0;
  asm volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
  return std::uint64_t{high} << 32 | low;
#elif defined(__aarch64__)
  std::uint64_t ticks = 0;
  asm volatile("isb; mrs %0, cntvct_el0; isb" : "=r"(ticks) : : "memory");
  return ticks;
#else
#error "The benchmark harness needs x86-64 or AArch64."
#endif
}

}  // namespace bulkhead::detail
