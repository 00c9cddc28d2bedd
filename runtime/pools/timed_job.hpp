#pragma once

#include <bit>
#include <chrono>
#include <cstdint>

namespace bulkhead::detail {

/// A job that has a deadline, as it begins. Its *class* is its name, its type of work and its time
/// limit, to within a factor of two.
struct TimedJob {
  /// The most that the lateness of other jobs may add to the time that a job must have left.
  static constexpr std::chrono::nanoseconds most_from_late_jobs = std::chrono::seconds(5);

  const void* work_type;
  std::uint8_t name_index;
  std::chrono::nanoseconds wait;
  std::chrono::nanoseconds left;
  unsigned char priority = 1;

  std::chrono::nanoseconds limit() const noexcept { return wait + left; }

  /// Below 64, and the same for limits that are about equal.
  unsigned scale() const noexcept {
    return std::bit_width(static_cast<std::uint64_t>(limit().count()));
  }

  /// Its high bits are the best mixed.
  std::uint64_t class_hash() const noexcept {
    const std::uint64_t parts =
        reinterpret_cast<std::uintptr_t>(work_type) << 16 | scale() << 8 | name_index;
    return parts * 0x9E3779B97F4A7C15U;  // Fibonacci hashing.
  }
};

}  // namespace bulkhead::detail
