#pragma once

#include <algorithm>
#include <cstddef>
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

/// How many iterations one worker runs between forks. It starts at one, so that slow iterations are
/// all on offer, and follows the measured cost of the chunks that have run.
class AdaptiveGrain {
 public:
  AdaptiveGrain(std::size_t iterations, std::size_t workers) noexcept
      : most_(std::max<std::size_t>(1, iterations / (workers * chunks_per_worker))) {}

  /// For a part of the loop that moved to another worker, where costs may differ.
  AdaptiveGrain fresh() const noexcept { return AdaptiveGrain(most_); }

  /// A worker's last piece is cut finer, so that the others find some of it if it turns out costly.
  bool fits(std::size_t iterations, bool is_last_piece) const noexcept {
    return iterations <= (is_last_piece ? (size_ + last_piece_cuts - 1) / last_piece_cuts : size_);
  }

  void ran(std::size_t iterations) noexcept {
    const std::uint64_t now = rough_ticks();
    const std::uint64_t took = now - since_;
    since_ = now;
    if (took < target_ticks) {
      size_ = std::min(most_, std::max(size_, 2 * iterations + 1));
    } else if (took > 4 * target_ticks) {
      size_ = std::max<std::size_t>(1, iterations / (took / target_ticks));
    }
  }

 private:
  // Long enough to hide a fork and a look at the clock, short enough to notice a stop at once.
  static constexpr std::uint64_t target_ticks = 8192;
  // Bounds the harm when cheap iterations are followed by costly ones.
  static constexpr std::size_t chunks_per_worker = 8;

  static constexpr std::size_t last_piece_cuts = 8;

  explicit AdaptiveGrain(std::size_t most) noexcept : most_(most) {}

  std::size_t most_;
  std::size_t size_ = 1;
  std::uint64_t since_ = rough_ticks();
};

/// A grain that depends on the length of the loop alone, so that every run splits alike.
class FixedGrain {
 public:
  FixedGrain(std::size_t iterations, std::size_t /*workers*/) noexcept
      : size_(std::clamp<std::size_t>(iterations / 256, 1, 8192)) {}

  FixedGrain fresh() const noexcept { return *this; }
  bool fits(std::size_t iterations, bool /*is_last_piece*/) const noexcept {
    return iterations <= size_;
  }
  void ran(std::size_t /*iterations*/) const noexcept {}

 private:
  std::size_t size_;
};

}  // namespace bulkhead::detail
