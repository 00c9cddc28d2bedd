#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "bulkhead/detail/sync.hpp"

namespace bulkhead::detail {

/// A thread's spare blocks for coroutine frames and job records, by size in cache lines.
struct FrameCache {
  static constexpr std::size_t classes = 32;

  struct Block {
    Block* next;
  };
  struct Shelf {
    Block* first;
    std::size_t room;  ///< Blocks it may still take. Starts at 0, so that first use sets it up.
  };

  /// Whether the block is from this thread's node. With the mask left at 0, every block is.
  bool is_local(const void* block) const noexcept {
    return (reinterpret_cast<std::uintptr_t>(block) & node_mask) == node_bits;
  }

  std::uintptr_t node_mask;
  std::uintptr_t node_bits;
  Shelf shelves[classes];
};

extern constinit thread_local FrameCache frame_cache;

void* allocate_uncached(std::size_t size);
void free_uncached(void* block, std::size_t size) noexcept;

constexpr std::size_t size_class(std::size_t size) { return (size - 1) / cache_line; }

/// A base for whatever is made and freed at the rate of forks. Blocks start on a cache line, and
/// are aligned for whatever a coroutine frame of their size may hold.
struct Pooled {
  static void* operator new(std::size_t size) { return allocate(size); }
  static void operator delete(void* block, std::size_t size) noexcept { deallocate(block, size); }

  static void* allocate(std::size_t size) {
    if (size_class(size) < FrameCache::classes) {
      FrameCache::Shelf& shelf = frame_cache.shelves[size_class(size)];
      if (FrameCache::Block* block = shelf.first) [[likely]] {
        shelf.first = block->next;
        ++shelf.room;
        return block;
      }
    }
    return allocate_uncached(size);
  }

  static void deallocate(void* block, std::size_t size) noexcept {
    if (size_class(size) < FrameCache::classes) {
      FrameCache::Shelf& shelf = frame_cache.shelves[size_class(size)];
      if (shelf.room != 0 && frame_cache.is_local(block)) [[likely]] {
        shelf.first = ::new (block) FrameCache::Block{shelf.first};
        --shelf.room;
        return;
      }
    }
    free_uncached(block, size);
  }
};

/// `Pooled` for objects that hold a user's closure, which may ask for any alignment.
struct PooledObject : Pooled {
  /// These are mostly freed by another thread, so the next block is fetched from it ahead of need.
  static void* operator new(std::size_t size) {
    void* block = allocate(size);
    if (size_class(size) < FrameCache::classes) {
      if (const void* next = frame_cache.shelves[size_class(size)].first) prefetch(next, size);
    }
    return block;
  }
  static void operator delete(void* block, std::size_t size) noexcept { deallocate(block, size); }

  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* block, std::size_t, std::align_val_t alignment) noexcept {
    ::operator delete(block, alignment);
  }
};

}  // namespace bulkhead::detail
