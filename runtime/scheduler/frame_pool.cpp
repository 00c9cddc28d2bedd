#include "bulkhead/detail/scheduler/frame_pool.hpp"

#include <sched.h>

#include <array>
#include <optional>
#include <utility>

#include "bulkhead/detail/threads/thread_state.hpp"
#include "runtime/scheduler/frame_arenas.hpp"
#include "runtime/scheduler/frame_blocks.hpp"
#include "runtime/scheduler/thread_key.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer's own name
extern "C" [[gnu::weak]] void __asan_init();
// NOLINTEND(bugprone-reserved-identifier)

namespace bulkhead::detail {

constinit thread_local FrameCache frame_cache{};

namespace {

using Block = FrameCache::Block;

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

// A block's home is the arena that it was cut from, or else the heap.
constexpr std::size_t heap = FrameArenas::none;

template <class T>
using ByHomeAndClass = std::array<std::array<T, FrameCache::classes>, heap + 1>;

constinit ByHomeAndClass<Depot> depots{};

/// Aligned by hand, with the allocation's address in the word before the block. The aligned
/// `operator new` of libstdc++ also rounds the size up to the alignment, which takes half as much
/// again.
void* heap_block(std::size_t index) {
  const std::size_t alignment = block_alignment(index);
  auto* start = static_cast<std::byte*>(::operator new(block_size(index) + alignment));
  std::byte* block = start + (alignment - reinterpret_cast<std::uintptr_t>(start) % alignment);
  ::new (block - sizeof(void*)) void*(start);
  return block;
}

void free_block(void* block, std::size_t index) noexcept {
  if (!FrameArenas::give_back(block, index)) ::operator delete(static_cast<void**>(block)[-1]);
}

void free_chain(Block* block, std::size_t index) noexcept {
  while (block != nullptr) free_block(std::exchange(block, block->next), index);
}

void send_home(Block* batch, std::size_t home, std::size_t index) noexcept {
  if (!depots[home][index].put(batch)) free_chain(batch, index);
}

/// The part of a thread's cache that is not inlined. It opens the shelves on first use, and empties
/// them when the thread ends.
///
/// A worker on a machine with several nodes shelves only blocks of its node's arena, and collects
/// the others into batches that go home. Any other thread shelves whatever it is given.
class ThreadCache {
 public:
  /// Null under a sanitizer, which must see every block come and go, and after the thread's end.
  static ThreadCache* own() noexcept {
    if (__asan_init != nullptr || __tsan_acquire != nullptr) return nullptr;
    static constinit thread_local ThreadCache keeper;
    if (keeper.stage_ == Stage::unused) keeper.open();
    return keeper.stage_ == Stage::open ? &keeper : nullptr;
  }

  /// For an empty shelf. Null if the block must come from the heap.
  Block* refill(std::size_t index) const noexcept {
    std::size_t count = batch_size;
    Block* batch = depots[home_][index].take();
    if (batch == nullptr && home_ != heap) {
      count = batch_size / 4;
      batch = FrameArenas::take(node_, index, count);
    }
    if (batch != nullptr) frame_cache.shelves[index] = {batch->next, shelf_size - (count - 1)};
    return batch;
  }

  void shelve(void* block, std::size_t index) const noexcept {
    FrameCache::FreeList& shelf = frame_cache.shelves[index];
    if (shelf.room == 0) {
      Block* batch = shelf.first;
      Block* last = batch;
      for (std::size_t i = 1; i < batch_size; ++i) last = last->next;
      shelf = {std::exchange(last->next, nullptr), batch_size};
      send_home(batch, home_, index);
    }
    shelf = {::new (block) Block{shelf.first}, shelf.room - 1};
  }

  void collect_stray(void* block, std::size_t index) noexcept {
    const std::size_t home = FrameArenas::holding(block);
    Strays& strays = (*strays_)[home][index];
    strays.first = ::new (block) Block{strays.first};
    if (++strays.count == batch_size) send_home(std::exchange(strays, {}).first, home, index);
  }

 private:
  struct Strays {
    Block* first = nullptr;
    std::size_t count = 0;
  };

  enum class Stage : unsigned char { unused, open, closed };

  void open() noexcept {
    static const std::optional<pthread_key_t> key =
        make_thread_key([](void* keeper) { static_cast<ThreadCache*>(keeper)->close(); });
    if (!key || pthread_setspecific(*key, this) != 0) return;
    stage_ = Stage::open;
    for (FrameCache::FreeList& shelf : frame_cache.shelves) shelf.room = shelf_size;
    if (!this_thread.is_node_bound) return;
    unsigned cpu = 0;
    if (getcpu(&cpu, &node_) != 0 || !FrameArenas::reserve()) return;
    strays_ = new (std::nothrow) ByHomeAndClass<Strays>;
    if (strays_ == nullptr) return;
    home_ = FrameArenas::of_node(node_);
    frame_cache.node_mask = ~(FrameArenas::size - 1);
    frame_cache.node_bits = FrameArenas::start(home_);
  }

  void close() noexcept {
    stage_ = Stage::closed;
    for (std::size_t index = 0; index < FrameCache::classes; ++index) {
      free_chain(std::exchange(frame_cache.shelves[index], {}).first, index);
      if (strays_ == nullptr) continue;
      for (const auto& of_home : *strays_) free_chain(of_home[index].first, index);
    }
    delete strays_;
  }

  Stage stage_ = Stage::unused;
  unsigned node_ = 0;
  std::size_t home_ = heap;
  ByHomeAndClass<Strays>* strays_ = nullptr;  // Raw, so that a keeper has no destructor.
};

}  // namespace

void* allocate_uncached(std::size_t index) {
  if (const ThreadCache* keeper = index < FrameCache::classes ? ThreadCache::own() : nullptr) {
    if (Block* block = keeper->refill(index)) return block;
  }
  return heap_block(index);
}

void free_uncached(void* block, std::size_t index) noexcept {
  ThreadCache* keeper = index < FrameCache::classes ? ThreadCache::own() : nullptr;
  if (keeper == nullptr) {
    free_block(block, index);
  } else if (frame_cache.is_local(block)) {
    keeper->shelve(block, index);
  } else {
    keeper->collect_stray(block, index);
  }
}

}  // namespace bulkhead::detail
