#include "bulkhead/detail/scheduler/frame_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "bulkhead/detail/base/align.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"
#include "runtime/base/thread_key.hpp"
#include "runtime/scheduler/frame_arenas.hpp"
#include "runtime/scheduler/frame_blocks.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer's own name
extern "C" [[gnu::weak]] void __asan_init();
// NOLINTEND(bugprone-reserved-identifier)

namespace bulkhead::detail {

constinit thread_local FrameCache frame_cache{};

namespace {

using Block = FrameCache::Block;

/// Large blocks go in smaller batches, which bounds the bytes that lists and depots hold.
constexpr std::size_t batch_size(std::size_t index) {
  return std::min<std::size_t>(64, (128 << 10) / block_size(index));
}

constexpr std::size_t list_size(std::size_t index) { return 2 * batch_size(index); }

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

// A block's source is its node's arena, or else `anywhere`: the heap, or the arena for bursts.
constexpr std::size_t anywhere = FrameArenas::for_bursts;

template <class T>
using BySourceAndClass = std::array<std::array<T, FrameCache::classes>, anywhere + 1>;

constinit BySourceAndClass<Depot> depots{};

/// Beyond this much, blocks come from an arena. The heap may keep a burst's pages for good, or give
/// them back after each burst and fault them in again for the next.
constexpr std::size_t most_heap_bytes = std::size_t{1} << 20;
alignas(cache_line) constinit std::atomic<std::size_t> heap_bytes{0};  // In the cached classes.

/// Aligned by hand, with the allocation's address in the word before the block. The aligned
/// `operator new` of libstdc++ also rounds the size up to the alignment, which takes half as much
/// again.
void* heap_block(std::size_t index) {
  const std::size_t alignment = block_alignment(index);
  auto* start = static_cast<std::byte*>(::operator new(block_size(index) + alignment));
  std::byte* block = align_up(start + 1, alignment);
  ::new (block - sizeof(void*)) void*(start);
  if (index < FrameCache::classes) heap_bytes.fetch_add(block_size(index), relaxed);
  return block;
}

void free_chain(Block* chain, std::size_t index) noexcept {
  std::size_t from_heap = 0;
  while (chain != nullptr) {
    if (FrameArenas::holding(chain) != FrameArenas::none) {
      chain = FrameArenas::give_back(chain, index);
    } else {
      ::operator delete(reinterpret_cast<void**>(std::exchange(chain, chain->next))[-1]);
      from_heap += block_size(index);
    }
  }
  if (from_heap != 0 && index < FrameCache::classes) heap_bytes.fetch_sub(from_heap, relaxed);
}

void send_back(Block* batch, std::size_t source, std::size_t index) noexcept {
  Depot& depot = depots[source][index];
  if (FrameArenas::is_sparse(source, index)) {
    // A burst is ending in no particular order, so each block in the depot would keep a slab.
    free_chain(depot.take(), index);
  } else if (depot.put(batch)) {
    return;
  }
  free_chain(batch, index);
}

/// The part of a thread's cache that is not inlined. It opens the free lists on first use, and
/// empties them when the thread ends.
///
/// A worker on a machine with several nodes caches only blocks of its node's arena, and collects
/// the others into batches that go back. Any other thread caches whatever it is given.
class ThreadCache {
 public:
  /// Null under a sanitizer, which must see every block come and go, and after the thread's end.
  static ThreadCache* own() noexcept {
    if (__asan_init != nullptr || __tsan_acquire != nullptr) return nullptr;
    static constinit thread_local ThreadCache cache;
    if (cache.stage_ == Stage::unused) cache.open();
    return cache.stage_ == Stage::open ? &cache : nullptr;
  }

  /// For an empty list. Null if the block must come from the heap.
  Block* refill(std::size_t index) const noexcept {
    std::size_t count = batch_size(index);
    Block* batch = depots[source()][index].take();
    if (batch == nullptr &&
        (node_ >= 0 || (heap_bytes.load(relaxed) > most_heap_bytes && FrameArenas::reserve()))) {
      count = batch_size(index) / 4;
      batch = FrameArenas::take(node_, index, count);
    }
    if (batch != nullptr) frame_cache.lists[index] = {batch->next, list_size(index) - (count - 1)};
    return batch;
  }

  void keep(void* block, std::size_t index) const noexcept {
    FrameCache::FreeList& list = frame_cache.lists[index];
    if (list.room == 0) {
      Block* batch = list.first;
      Block* last = batch;
      for (std::size_t i = 1; i < batch_size(index); ++i) last = last->next;
      list = {std::exchange(last->next, nullptr), batch_size(index)};
      send_back(batch, source(), index);
    }
    list = {::new (block) Block{list.first}, list.room - 1};
  }

  void collect_stray(void* block, std::size_t index) noexcept {
    const std::size_t source = std::min(FrameArenas::holding(block), anywhere);
    Strays& strays = (*strays_)[source][index];
    strays.first = ::new (block) Block{strays.first};
    if (++strays.count == batch_size(index))
      send_back(std::exchange(strays, {}).first, source, index);
  }

 private:
  struct Strays {
    Block* first = nullptr;
    std::size_t count = 0;
  };

  enum class Stage : unsigned char { unused, open, closed };

  std::size_t source() const noexcept { return FrameArenas::of_node(node_); }

  void open() noexcept {
    static const std::optional<pthread_key_t> key =
        make_thread_key([](void* cache) { static_cast<ThreadCache*>(cache)->close(); });
    if (!key || pthread_setspecific(*key, this) != 0) return;
    stage_ = Stage::open;
    for (std::size_t index = 0; index < FrameCache::classes; ++index) {
      frame_cache.lists[index].room = list_size(index);
    }
    if (!this_thread.is_node_bound) return;
    unsigned cpu = 0;
    unsigned node = 0;
    if (getcpu(&cpu, &node) != 0 || !FrameArenas::reserve()) return;
    strays_ = new (std::nothrow) BySourceAndClass<Strays>;
    if (strays_ == nullptr) return;
    node_ = static_cast<int>(node);
    frame_cache.node_mask = ~(FrameArenas::size - 1);
    frame_cache.node_bits = FrameArenas::start(source());
  }

  void close() noexcept {
    stage_ = Stage::closed;
    for (std::size_t index = 0; index < FrameCache::classes; ++index) {
      free_chain(std::exchange(frame_cache.lists[index], {}).first, index);
      if (strays_ == nullptr) continue;
      for (const auto& of_source : *strays_) free_chain(of_source[index].first, index);
    }
    delete strays_;
  }

  Stage stage_ = Stage::unused;
  int node_ = -1;  // Of a worker that caches only its own node's blocks.
  BySourceAndClass<Strays>* strays_ = nullptr;  // Raw, so that a cache has no destructor.
};

}  // namespace

void* allocate_uncached(std::size_t index) {
  if (const ThreadCache* cache = index < FrameCache::classes ? ThreadCache::own() : nullptr) {
    if (Block* block = cache->refill(index)) return block;
  }
  return heap_block(index);
}

void free_uncached(void* block, std::size_t index) noexcept {
  ThreadCache* cache = index < FrameCache::classes ? ThreadCache::own() : nullptr;
  if (cache == nullptr) {
    free_chain(::new (block) Block{nullptr}, index);
  } else if (frame_cache.is_local(block)) {
    cache->keep(block, index);
  } else {
    cache->collect_stray(block, index);
  }
}

}  // namespace bulkhead::detail
