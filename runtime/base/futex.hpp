#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "bulkhead/detail/base/sync.hpp"
#include "bulkhead/duration.hpp"

namespace bulkhead::detail {

/// As `NativeSync::wait`, until a time on the steady clock. False if that time has come.
bool futex_wait_until(NativeSync::Word& word, std::uint32_t value, TimePoint until) noexcept;

/// May return early. Use it in place of `condition.wait_until`, which some builds of libstdc++ base
/// on the system clock: that can be set back, and `TimePoint::max()` overflows it into a busy loop.
void steady_wait(std::condition_variable& condition, std::unique_lock<std::mutex>& locked,
                 TimePoint until) noexcept;

/// Asks the kernel for heavy fences. Call before starting threads that will use them.
void enable_heavy_fence() noexcept;

inline void cpu_relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb" ::: "memory");
#endif
}

}  // namespace bulkhead::detail
