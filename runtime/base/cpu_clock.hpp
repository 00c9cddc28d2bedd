#pragma once

#include <unistd.h>

#include <chrono>
#include <ctime>

namespace bulkhead::detail {

/// Reads the CPU clock of a thread or of the process. Zero if the thread has ended.
inline std::chrono::nanoseconds cpu_time_on(clockid_t clock) noexcept {
  timespec now{};
  clock_gettime(clock, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

/// The unit of the CPU times in /proc.
inline std::chrono::nanoseconds kernel_tick() noexcept {
  return std::chrono::nanoseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK);
}

}  // namespace bulkhead::detail
