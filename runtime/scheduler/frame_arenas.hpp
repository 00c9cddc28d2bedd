#pragma once

#include <cstddef>
#include <cstdint>

#include "bulkhead/detail/scheduler/frame_pool.hpp"

namespace bulkhead::detail {

/// Ranges of addresses that blocks are cut from, for two things that the heap cannot do.
///
/// There is one for each node, so that a block's address tells where its pages are: the heap hands
/// what one node freed, or what an ended thread touched, to any other. One more takes the bursts of
/// all other threads, since the heap keeps every page below its highest live block.
///
/// The ranges are reserved once for the process and filled on demand. Each keeps `spare_bytes` of
/// unused pages, and gives the rest back to the system.
struct FrameArenas {
  using Block = FrameCache::Block;

  static constexpr std::size_t for_nodes = 16;  ///< Further nodes share them.
  static constexpr std::size_t for_bursts = for_nodes;
  static constexpr std::size_t count = for_bursts + 1;
  static constexpr std::size_t none = count;
  static constexpr std::uintptr_t size = std::uintptr_t{1} << 32;  ///< Of each, and its alignment.
  static constexpr std::size_t spare_bytes = std::size_t{32} << 20;

  /// False if the system will not give the addresses. `start` and `take` need it to have succeeded.
  static bool reserve() noexcept;

  /// A negative node stands for none in particular.
  static std::size_t of_node(int node) noexcept {
    return node < 0 ? for_bursts : static_cast<std::size_t>(node) % for_nodes;
  }
  static std::uintptr_t start(std::size_t arena) noexcept;
  /// A chain of up to `blocks` of a size class, with `blocks` set to its length. Null if none.
  static Block* take(int node, std::size_t index, std::size_t& blocks) noexcept;

  /// The arena, or `none`.
  static std::size_t holding(const void* block) noexcept;
  /// Takes the blocks at the front of `chain` that are from the arena of the first, which must be
  /// from one. Returns the rest.
  static Block* give_back(Block* chain, std::size_t index) noexcept;
  /// Whether a few blocks of a size class keep many pages, so that none should lie in a depot.
  static bool is_sparse(std::size_t arena, std::size_t index) noexcept;
};

}  // namespace bulkhead::detail
