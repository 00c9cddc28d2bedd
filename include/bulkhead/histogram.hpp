#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead {

/// Durations, counted in buckets. From 256 ns up there are four to each doubling. A plain value,
/// with no lock of its own.
struct Histogram {
  static constexpr std::size_t bucket_count = 144;

  /// A bucket holds what is above the bound of the one before it, up to and with its own. The last
  /// also takes all that is longer than its bound, over two hours.
  static constexpr std::chrono::nanoseconds upper_bound(std::size_t bucket) noexcept {
    const auto quarters = static_cast<std::int64_t>(bucket % 4 + 1);
    return std::chrono::nanoseconds(bucket < 4 ? quarters << 6
                                               : (4 + quarters) << (5 + bucket / 4));
  }

  /// Counts one duration. A negative one counts as zero.
  void add(std::chrono::nanoseconds length) noexcept {
    length = length.count() > 0 ? length : std::chrono::nanoseconds();
    const auto ticks = static_cast<std::uint64_t>((length.count() - 1) / 64);
    const std::size_t doublings = std::bit_width(ticks >> 3);
    const std::size_t bucket = 4 * doublings + (ticks >> doublings);
    ++buckets[bucket < bucket_count ? bucket : bucket_count - 1];
    total += length;
  }

  /// How many were added.
  std::uint64_t count() const noexcept;
  /// Zero if empty.
  std::chrono::nanoseconds mean() const noexcept;
  /// For p99, pass 0.99. Interpolated inside its bucket; zero if empty.
  std::chrono::nanoseconds quantile(double share) const noexcept;

  /// Adds all that `other` has counted.
  Histogram& operator+=(const Histogram& other) noexcept;
  /// What was added since an `earlier` copy was taken. All of it, if the count has started again.
  Histogram since(const Histogram& earlier) const noexcept;

  std::array<std::uint64_t, bucket_count> buckets{};
  /// Floating, since the waits of a long queue add up to 292 years within days.
  std::chrono::duration<double, std::nano> total{};
};

}  // namespace bulkhead
