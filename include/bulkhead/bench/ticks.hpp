#pragma once

#include <cstdint>

namespace bulkhead::detail {

#if defined(__x86_64__)

/// Waits for earlier instructions to finish, and holds later ones back until the timer is read.
[[gnu::always_inline]] inline std::uint64_t ticks_before() noexcept {
  std::uint32_t low = 0, high = 0;
  asm volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
  return std::uint64_t{high} << 32 | low;
}

[[gnu::always_inline]] inline std::uint64_t ticks_after() noexcept {
  std::uint32_t low = 0, high = 0;
  asm volatile("rdtscp; lfence" : "=a"(low), "=d"(high) : : "rcx", "memory");
  return std::uint64_t{high} << 32 | low;
}

#elif defined(__aarch64__)

[[gnu::always_inline]] inline std::uint64_t ticks_before() noexcept {
  std::uint64_t ticks = 0;
  asm volatile("isb; mrs %0, cntvct_el0; isb" : "=r"(ticks) : : "memory");
  return ticks;
}

[[gnu::always_inline]] inline std::uint64_t ticks_after() noexcept { return ticks_before(); }

#endif

}  // namespace bulkhead::detail
