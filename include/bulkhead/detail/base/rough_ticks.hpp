#pragma once

#include <cstdint>

namespace bulkhead::detail {

/// A cheap clock that runs at about a nanosecond a tick, give or take a factor of three.
inline std::uint64_t rough_ticks() noexcept {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc() / 2;
#else
  std::uint64_t count = 0;
  std::uint64_t hertz = 0;
  asm volatile("mrs %0, cntvct_el0\n\tmrs %1, cntfrq_el0" : "=r"(count), "=r"(hertz));
  return count * (1'000'000'000 / hertz + 1);
#endif
}

}  // namespace bulkhead::detail
