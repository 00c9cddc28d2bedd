#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// A thread's spare blocks for coroutine frames and job records, by `size_class`.
struct FrameCache {
  /// Sizes go up by a cache line as far as this, and then by a page.
  static constexpr std::size_t fine_bytes = 2048;
  static constexpr std::size_t page = 4096;
  static constexpr std::size_t fine_sizes = fine_bytes / cache_line;
  static constexpr std::size_t classes = 2 * (fine_sizes + 8);  ///< Up to 32 KiB.

  struct Block {
    Block* next;
  };
  struct FreeList {
    Block* first;
    std::size_t room;  ///< Blocks it may still take. Starts at 0, so that first use sets it up.
  };

  /// Whether the block is from this thread's node. With the mask left at 0, every block is.
  bool is_local(const void* block) const noexcept {
    return (reinterpret_cast<std::uintptr_t>(block) & node_mask) == node_bits;
  }

  std::uintptr_t node_mask;
  std::uintptr_t node_bits;
  FreeList lists[classes];
};

extern constinit thread_local FrameCache frame_cache;

/// What a block holds. Nobody says how a frame must be aligned, so its block is aligned as far as
/// its size allows. That takes room, which a record is spared.
enum class BlockUse : unsigned char { frame, record };

/// Two for each size of block: one for each use.
constexpr std::size_t size_class(std::size_t size, BlockUse use) {
  const std::size_t step = size <= FrameCache::fine_bytes
                               ? (size - 1) / cache_line
                               : FrameCache::fine_sizes + (size - 1) / FrameCache::page;
  return step * 2 + static_cast<std::size_t>(use);
}

void* allocate_uncached(std::size_t index);
void free_uncached(void* block, std::size_t index) noexcept;

/// A base for whatever is made and freed at the rate of forks. Blocks start on a cache line.
struct Pooled {
  static void* operator new(std::size_t size) { return allocate(size); }
  static void operator delete(void* block, std::size_t size) noexcept { deallocate(block, size); }

  static void* allocate(std::size_t size, BlockUse use = BlockUse::frame) {
    const std::size_t index = size_class(size, use);
    if (index < FrameCache::classes) {
      FrameCache::FreeList& list = frame_cache.lists[index];
      if (FrameCache::Block* block = list.first) [[likely]] {
        list.first = block->next;
        ++list.room;
        return block;
      }
    }
    return allocate_uncached(index);
  }

  static void deallocate(void* block, std::size_t size, BlockUse use = BlockUse::frame) noexcept {
    const std::size_t index = size_class(size, use);
    if (index < FrameCache::classes && frame_cache.is_local(block)) [[likely]] {
      FrameCache::FreeList& list = frame_cache.lists[index];
      // In this form the count and the test are one instruction and a branch.
      if (static_cast<std::ptrdiff_t>(--list.room) >= 0) [[likely]] {
        list.first = ::new (block) FrameCache::Block{list.first};
        return;
      }
      list.room = 0;
    }
    free_uncached(block, index);
  }
};

/// `Pooled` for objects that hold a user's closure, which may ask for any alignment.
struct PooledObject : Pooled {
  /// These are mostly freed by another thread, so the next block is fetched from it ahead of need.
  static void* operator new(std::size_t size) {
    void* block = allocate(size, BlockUse::record);
    if (const std::size_t index = size_class(size, BlockUse::record); index < FrameCache::classes) {
      const void* next = frame_cache.lists[index].first;
      if (next != nullptr && size <= FrameCache::fine_bytes) prefetch(next, size);
    }
    return block;
  }
  static void operator delete(void* block, std::size_t size) noexcept {
    deallocate(block, size, BlockUse::record);
  }

  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* block, std::size_t, std::align_val_t alignment) noexcept {
    ::operator delete(block, alignment);
  }
};

}  // namespace bulkhead::detail
