#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// How long a pool's thieves take from their claim to the first item, in `rough_ticks`. That is a
/// few cache misses, so it differs several times between machines. It decides which loops are too
/// short to share.
class alignas(cache_line) StealTime {
 public:
  /// One thief's average. It rises slowly, since many things make a single steal slow.
  class Average {
   public:
    void add(std::uint64_t ticks, StealTime& pool) noexcept {
      const std::uint64_t sample = std::clamp(ticks, least, std::min(2 * own_, most));
      own_ = sample < own_ ? (3 * own_ + sample) / 4 : (7 * own_ + sample) / 8;
      // Every loop reads the line, so small changes are not worth a write.
      const std::uint64_t shared = pool.ticks();
      if (4 * own_ < 3 * shared || 3 * own_ > 4 * shared) pool.ticks_.store(own_, relaxed);
    }

   private:
    std::uint64_t own_ = usual;
  };

  std::uint64_t ticks() const noexcept { return ticks_.load(relaxed); }

 private:
  static constexpr std::uint64_t least = 150;
  static constexpr std::uint64_t usual = 300;
  static constexpr std::uint64_t most = 800;

  std::atomic<std::uint64_t> ticks_{usual};
};

}  // namespace bulkhead::detail
