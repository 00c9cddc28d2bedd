#include "runtime/scheduler/frame_arenas.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>
#include <utility>

#include "runtime/scheduler/frame_slab.hpp"
#include "runtime/topology/pages.hpp"

namespace bulkhead::detail {
namespace {

using SlabList = List<FrameSlab, &FrameSlab::link>;

/// The slabs of one range. A slab is in use, spare, or vacant: without pages, or never used.
class alignas(cache_line) Arena {
 public:
  /// Null if the range is full, or the system has no memory.
  void* take(int node, std::size_t index) noexcept {
    SlabList& open = open_[index];
    if (open.empty()) {
      void* pages = spare_.empty() ? occupy_vacant(node) : take_spare();
      if (pages == nullptr) return nullptr;
      open.push_front(*::new (pages) FrameSlab(index));
      add_slack(index, FrameSlab::size);
    }
    FrameSlab& slab = *open.front();
    void* block = slab.take();
    add_slack(index, -slab.stride());
    if (slab.is_full()) open.remove(slab);
    return block;
  }

  void give_back(void* block, std::size_t index) noexcept {
    FrameSlab& slab = FrameSlab::holding(block);
    if (slab.is_full()) open_[index].push_front(slab);
    slab.give_back(block);
    add_slack(index, slab.stride());
    if (!slab.is_unused()) return;
    open_[index].remove(slab);
    add_slack(index, -FrameSlab::size);
    retire(slab);
  }

  /// The bytes of a size class's slabs that are in no block in use. This alone needs no lock.
  std::size_t slack(std::size_t index) const noexcept { return slack_[index].load(relaxed); }

  Lock lock;

 private:
  static constexpr std::size_t slab_count = FrameArenas::size / FrameSlab::size;

  void add_slack(std::size_t index, std::size_t bytes) noexcept {
    slack_[index].store(slack(index) + bytes, relaxed);
  }

  void* take_spare() noexcept {
    --spare_count_;
    return spare_.pop_front();
  }

  void retire(FrameSlab& slab) noexcept {
    if (spare_count_ < FrameArenas::spare_bytes / FrameSlab::size) {
      ++spare_count_;
      return spare_.push_front(slab);
    }
    const std::size_t number =
        reinterpret_cast<std::uintptr_t>(&slab) % FrameArenas::size / FrameSlab::size;
    madvise(&slab, FrameSlab::size, MADV_DONTNEED);  // Refused for locked pages, which then stay.
    occupied_[number / 64] &= ~(std::uint64_t{1} << number % 64);
    first_vacant_word_ = std::min(first_vacant_word_, number / 64);
  }

  void* occupy_vacant(int node) noexcept {
    std::size_t& word = first_vacant_word_;
    while (word < occupied_.size() && ~occupied_[word] == 0) ++word;
    if (word == occupied_.size()) return nullptr;
    const auto bit = static_cast<std::size_t>(std::countr_one(occupied_[word]));
    const std::size_t offset = (word * 64 + bit) * FrameSlab::size;
    void* pages = reinterpret_cast<void*>(FrameArenas::start(FrameArenas::of_node(node)) + offset);
    if (offset == usable_ && !extend(pages, node)) return nullptr;
    occupied_[word] |= std::uint64_t{1} << bit;
    return pages;
  }

  bool extend(void* end, int node) noexcept {
    constexpr std::size_t bytes = 4 * FrameSlab::size;
    if (mprotect(end, bytes, PROT_READ | PROT_WRITE) != 0) return false;
    // If this is refused, the worker that asked still touches the pages first.
    try {
      if (node >= 0 && !has_imposed_memory_policy()) std::ignore = prefer_node(end, bytes, node);
    } catch (const std::bad_alloc&) {
      return false;
    }
    usable_ += bytes;
    return true;
  }

  std::size_t usable_ = 0;
  std::size_t spare_count_ = 0;
  SlabList spare_;
  std::array<SlabList, FrameCache::classes> open_{};  // In use, and not full.
  alignas(cache_line) std::array<std::atomic<std::size_t>, FrameCache::classes> slack_{};
  std::size_t first_vacant_word_ = 0;                      // Or one before it.
  std::array<std::uint64_t, slab_count / 64> occupied_{};  // A bit for each slab.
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

FrameArenas::Block* FrameArenas::take(int node, std::size_t index, std::size_t& blocks) noexcept {
  BULKHEAD_ASSERT(start(0) != 0);
  Arena& arena = arenas[of_node(node)];
  const Locked locked(arena.lock);
  Block* chain = nullptr;
  const std::size_t wanted = blocks;
  for (blocks = 0; blocks < wanted; ++blocks) {
    void* block = arena.take(node, index);
    if (block == nullptr) break;
    chain = ::new (block) Block{chain};
  }
  return chain;
}

FrameArenas::Block* FrameArenas::give_back(Block* chain, std::size_t index) noexcept {
  const std::size_t source = holding(chain);
  BULKHEAD_ASSERT(source != none);
  Arena& arena = arenas[source];
  const Locked locked(arena.lock);
  while (chain != nullptr && holding(chain) == source) {
    arena.give_back(std::exchange(chain, chain->next), index);
  }
  return chain;
}

bool FrameArenas::is_sparse(std::size_t arena, std::size_t index) noexcept {
  return arenas[arena].slack(index) > spare_bytes / 4;
}

}  // namespace bulkhead::detail
