#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Threads write to shards of a structure, so that they share no cache line. Each has a shard to
/// itself until this many live at once.
inline constexpr unsigned shard_count = 256;

/// `shard_count` until the thread has asked for one.
extern constinit thread_local unsigned shard_of_this_thread;

/// Gives the calling thread the lowest of the least used shards, until it ends.
unsigned take_shard() noexcept;

inline unsigned own_shard() noexcept {
  return shard_of_this_thread != shard_count ? shard_of_this_thread : take_shard();
}

/// No thread has ever had a higher shard. Sequentially consistent, as is the rise in `take_shard`,
/// so whoever misses a new shard is seen by that shard's thread.
unsigned shards_in_use() noexcept;

/// A `T` for each shard, on cache lines of its own.
template <class T>
class Shards {
 public:
  struct alignas(cache_line) Shard : T {};

  T& own() noexcept { return all_[own_shard()]; }
  T& operator[](std::size_t index) noexcept { return all_[index]; }
  const T& operator[](std::size_t index) const noexcept { return all_[index]; }

  /// Those that `own` has given, or may have.
  std::span<Shard> in_use() noexcept { return {all_.data(), shards_in_use()}; }
  std::span<const Shard> in_use() const noexcept { return {all_.data(), shards_in_use()}; }

 private:
  std::array<Shard, shard_count> all_{};
};

}  // namespace bulkhead::detail
