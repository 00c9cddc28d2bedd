#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "bulkhead/detail/scheduler/frame_pool.hpp"

namespace bulkhead::detail {

/// The bytes in a block of a size class.
constexpr std::size_t block_size(std::size_t index) {
  const std::size_t steps = index / 2 + 1;
  return steps <= FrameCache::fine_sizes ? steps * cache_line
                                         : (steps - FrameCache::fine_sizes) * FrameCache::page;
}

/// Compilers do not tell the allocator a coroutine frame's alignment, but it is less than the size,
/// because the frame's header comes before any aligned member. Clang does not always round the size
/// up to a multiple of it, so that is relied on only beyond a page, where guessing high is costly.
constexpr std::size_t block_alignment(std::size_t index) {
  const std::size_t size = block_size(index);
  if (index == size_class(size, BlockUse::record)) return cache_line;
  const std::size_t most = std::max(FrameCache::page, std::size_t{1} << std::countr_zero(size));
  return std::clamp(std::bit_floor(size - 1), cache_line, most);
}

}  // namespace bulkhead::detail
