#pragma once

#include <cstddef>
#include <cstdint>

#include "bulkhead/detail/scheduler/frame_pool.hpp"

namespace bulkhead::detail {

/// A range of addresses for each node, so that a block's address tells where its pages are. The
/// heap cannot: it hands what one node freed, or what an ended thread touched, to any other.
///
/// The ranges are reserved once for the process and filled on demand. Their pages are kept.
struct FrameArenas {
  static constexpr std::size_t count = 16;  ///< Further nodes share them.
  static constexpr std::size_t none = count;
  static constexpr std::uintptr_t size = std::uintptr_t{1} << 32;  ///< Of each, and its alignment.

  /// False if the system will not give the addresses. The next three need it to have succeeded.
  static bool reserve() noexcept;

  static std::size_t of_node(unsigned node) noexcept { return node % count; }
  static std::uintptr_t start(std::size_t arena) noexcept;
  /// A chain of up to `blocks` of a size class, with `blocks` set to its length. Null if none.
  static FrameCache::Block* take(unsigned node, std::size_t index, std::size_t& blocks) noexcept;

  /// The arena, or `none`.
  static std::size_t holding(const void* block) noexcept;
  /// False if the block is from no arena.
  static bool give_back(void* block, std::size_t index) noexcept;
};

}  // namespace bulkhead::detail
