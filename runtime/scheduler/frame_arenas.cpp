#include "runtime/scheduler/frame_arenas.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "runtime/scheduler/frame_blocks.hpp"
#include "runtime/topology/pages.hpp"

namespace bulkhead::detail {
namespace {

using Block = FrameCache::Block;

struct alignas(cache_line) Arena {
  Lock lock;
  std::size_t used = 0;
  std::size_t usable = 0;
  std::array<Block*, FrameCache::classes> free{};
};

constinit std::array<Arena, FrameArenas::count> arenas{};

// 0 until reserved. Whoever holds a block got it after the store, so relaxed loads see that.
constinit std::atomic<std::uintptr_t> first_start{0};

void lock_all() noexcept {
  for (Arena& arena : arenas) arena.lock.lock();
}

void unlock_all() noexcept {
  for (Arena& arena : arenas) arena.lock.unlock();
}

/// Null if the arena is full, or the system has no memory.
void* cut(unsigned node, std::size_t index) noexcept {
  constexpr std::size_t step = std::size_t{256} << 10;
  Arena& arena = arenas[FrameArenas::of_node(node)];
  const std::uintptr_t start = FrameArenas::start(FrameArenas::of_node(node));
  const std::size_t offset = (arena.used + block_alignment(index) - 1) & -block_alignment(index);
  if (offset + block_size(index) > arena.usable) {
    void* more = reinterpret_cast<void*>(start + arena.usable);
    if (arena.usable == FrameArenas::size || mprotect(more, step, PROT_READ | PROT_WRITE) != 0) {
      return nullptr;
    }
    // If this is refused, the worker that asked still touches the pages first.
    try {
      if (!has_imposed_memory_policy())
        std::ignore = prefer_node(more, step, static_cast<int>(node));
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    arena.usable += step;
  }
  arena.used = offset + block_size(index);
  return reinterpret_cast<void*>(start + offset);
}

}  // namespace

bool FrameArenas::reserve() noexcept {
  static const bool reserved = [] {
    void* range = mmap(nullptr, (count + 1) * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (range == MAP_FAILED) return false;
    first_start.store((reinterpret_cast<std::uintptr_t>(range) + size - 1) & ~(size - 1), relaxed);
    pthread_atfork(lock_all, unlock_all, unlock_all);
    return true;
  }();
  return reserved;
}

std::uintptr_t FrameArenas::start(std::size_t arena) noexcept {
  return first_start.load(relaxed) + arena * size;
}

std::size_t FrameArenas::holding(const void* block) noexcept {
  const std::uintptr_t first = start(0);
  if (first == 0) return none;
  return std::min((reinterpret_cast<std::uintptr_t>(block) - first) / size, none);
}

Block* FrameArenas::take(unsigned node, std::size_t index, std::size_t& blocks) noexcept {
  Arena& arena = arenas[of_node(node)];
  const Locked locked(arena.lock);
  Block*& free = arena.free[index];
  Block* chain = nullptr;
  const std::size_t wanted = blocks;
  for (blocks = 0; blocks < wanted; ++blocks) {
    void* block = free != nullptr ? std::exchange(free, free->next) : cut(node, index);
    if (block == nullptr) break;
    chain = ::new (block) Block{chain};
  }
  return chain;
}

bool FrameArenas::give_back(void* block, std::size_t index) noexcept {
  const std::size_t home = holding(block);
  if (home == none) return false;
  Arena& arena = arenas[home];
  const Locked locked(arena.lock);
  arena.free[index] = ::new (block) Block{arena.free[index]};
  return true;
}

}  // namespace bulkhead::detail
