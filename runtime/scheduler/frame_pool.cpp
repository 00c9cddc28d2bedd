#include "bulkhead/detail/frame_pool.hpp"

#include <array>
#include <utility>

#include "bulkhead/detail/thread_state.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer's own name
extern "C" [[gnu::weak]] void __asan_init();
// NOLINTEND(bugprone-reserved-identifier)

namespace bulkhead::detail {

constinit thread_local FrameCache frame_cache{};

namespace {

using Block = FrameCache::Block;

constexpr std::align_val_t block_alignment{cache_line};
constexpr std::size_t batch_size = 64;
constexpr std::size_t shelf_size = 2 * batch_size;

/// Carries batches of blocks from threads that free to threads that allocate. A full depot sends
/// them back to the allocator, so the memory held is bounded. Each slot changes hands by exchange.
class Depot {
 public:
  bool put(Block* batch) noexcept {
    for (auto& slot : slots_) {
      Block* none = nullptr;
      if (slot.load(relaxed) == nullptr && slot.compare_exchange_strong(none, batch, release)) {
        return true;
      }
    }
    return false;
  }

  Block* take() noexcept {
    for (auto& slot : slots_) {
      if (slot.load(relaxed) == nullptr) continue;
      if (Block* batch = slot.exchange(nullptr, acquire)) return batch;  // Pairs with `put`.
    }
    return nullptr;
  }

 private:
  alignas(cache_line) std::array<std::atomic<Block*>, 32> slots_{};
};

Depot& depot(std::size_t index) noexcept {
  static constinit std::array<std::array<Depot, FrameCache::classes>, 16> by_node{};
  return by_node[this_thread.home.affinity.node % by_node.size()][index];
}

void free_chain(Block* block) noexcept {
  while (block != nullptr) ::operator delete(std::exchange(block, block->next), block_alignment);
}

/// Opens the thread's shelves on first use, and empties them when it ends.
class CacheLife {
 public:
  /// False under a sanitizer, which must see every block come and go, and after the thread's end.
  static bool is_open() noexcept {
    if (closed_ || __asan_init != nullptr || __tsan_acquire != nullptr) return false;
    thread_local const CacheLife life;
    return true;
  }

 private:
  CacheLife() noexcept {
    for (FrameCache::Shelf& shelf : frame_cache.shelves) shelf.room = shelf_size;
  }

  ~CacheLife() {
    closed_ = true;
    for (FrameCache::Shelf& shelf : frame_cache.shelves) free_chain(std::exchange(shelf, {}).first);
  }

  static inline constinit thread_local bool closed_ = false;
};

}  // namespace

void* allocate_uncached(std::size_t size) {
  const std::size_t index = size_class(size);
  if (index < FrameCache::classes && CacheLife::is_open()) {
    if (Block* batch = depot(index).take()) {
      frame_cache.shelves[index] = {batch->next, shelf_size - (batch_size - 1)};
      return batch;
    }
  }
  return ::operator new((index + 1) * cache_line, block_alignment);
}

void free_uncached(void* block, std::size_t size) noexcept {
  const std::size_t index = size_class(size);
  if (index >= FrameCache::classes || !CacheLife::is_open()) {
    ::operator delete(block, block_alignment);
    return;
  }
  FrameCache::Shelf& shelf = frame_cache.shelves[index];
  if (shelf.room == 0) {
    Block* batch = shelf.first;
    Block* last = batch;
    for (std::size_t i = 1; i < batch_size; ++i) last = last->next;
    shelf = {std::exchange(last->next, nullptr), batch_size};
    if (!depot(index).put(batch)) free_chain(batch);
  }
  Pooled::operator delete(block, size);
}

}  // namespace bulkhead::detail
