#pragma once

#include <atomic>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Spreads threads over `shard_count` cache lines, so that they seldom write to the same one.
inline constexpr unsigned shard_count = 64;

inline unsigned own_shard() noexcept {
  static constinit std::atomic<unsigned> next{0};
  static constinit thread_local unsigned shard = shard_count;
  if (shard == shard_count) [[unlikely]] {
    shard = next.fetch_add(1, relaxed) % shard_count;
  }
  return shard;
}

}  // namespace bulkhead::detail
