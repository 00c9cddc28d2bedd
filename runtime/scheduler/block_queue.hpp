#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <utility>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"
#include "runtime/base/futex.hpp"

namespace bulkhead::detail {

/// What the model checker replaces, to reach the rare paths of a queue with a few items.
struct QueueTraits {
  static constexpr std::size_t block_size = 256;
  /// How many times a consumer looks at a slot that is claimed but not filled, before it skips it.
  static constexpr unsigned patience = 64;
  struct BlockBase {};  ///< May have an `operator new`.
  using Mutex = Lock;
};

/// A lock-free queue of pointers for any number of producers and consumers, in a list of blocks
/// that are freed as they are used up. The README beside this file has the whole argument.
///
/// Invariant: every item is in a slot at a position in [head, tail). Each position is claimed by
/// one producer and then by one consumer, and the later of the two to finish with its slot marks it
/// `spent`. A block is freed only when all its slots are spent and no thread in `enter_block` can
/// have seen it, so a claim keeps its block alive.
template <class T, class Sync = NativeSync, class Traits = QueueTraits>
class BlockQueue {
  template <class U>
  using Atomic = typename Sync::template Atomic<U>;

 public:
  /// Throws `bad_alloc`.
  BlockQueue() : oldest_(make_block(0)) {
    tail_.block.store(oldest_, relaxed);
    head_.block.store(oldest_, relaxed);
  }
  BlockQueue(const BlockQueue&) = delete;
  BlockQueue& operator=(const BlockQueue&) = delete;
  ~BlockQueue() {
    while (oldest_ != nullptr) free_block(std::exchange(oldest_, oldest_->next.load(relaxed)));
  }

  /// Returns the items that it had no memory for, which are the last ones.
  std::span<T* const> push(std::span<T* const> items) noexcept {
    while (!items.empty()) {
      std::uint64_t position = tail_.position.load(acquire);  // Pairs with the CAS below.
      Block* block = block_at(tail_, position);
      if (block == nullptr) [[unlikely]] {
        break;
      }
      const std::size_t offset = position % block_size;
      const std::size_t count = std::min(items.size(), block_size - offset);
      prefetch(&block->slots[offset], 1);  // So that the two cache misses overlap.
      Sync::weak_point();
      // Sequentially consistent, as are the loads in `empty`: this is the producer's fence.
      if (!tail_.position.compare_exchange_strong(position, position + count, seq_cst, relaxed)) {
        continue;
      }
      for (Slot& slot : std::span(block->slots).subspan(offset, count)) {
        if (fill(slot, *items.front())) items = items.subspan(1);
      }
    }
    return items;
  }

  /// Null if the queue is empty or held.
  T* pop() noexcept { return pop_before(held, 0); }

  /// False while it is held.
  bool empty() const noexcept {
    const std::uint64_t head = head_.position.load(seq_cst);
    return (head & held) == 0 && !is_claimed(head);
  }

  /// Makes `pop` fail until `let_go`. The caller sees to it that there is one holder at a time.
  void hold() noexcept {
    BULKHEAD_ASSERT(!is_held());
    head_.position.fetch_add(held, seq_cst);
  }
  void let_go() noexcept {
    BULKHEAD_ASSERT(is_held());
    head_.position.fetch_sub(held, seq_cst);
  }
  bool is_held() const noexcept { return (head_.position.load(seq_cst) & held) != 0; }

  /// Every item that was pushed before this call lies before this position.
  std::uint64_t end() const noexcept { return tail_.position.load(seq_cst); }

  /// Holder only. Takes the oldest item, if it lies before `end`.
  T* pop_held(std::uint64_t end) noexcept {
    BULKHEAD_ASSERT(is_held());
    return pop_before(end, held);
  }

 private:
  static constexpr std::size_t block_size = Traits::block_size;
  static constexpr std::uint64_t held = std::uint64_t{1} << 63;  // A flag in the head's position.

  // A slot goes from `unfilled` to an item's address or to `skipped`, and from either to `spent`.
  using Slot = Atomic<std::uintptr_t>;
  enum : std::uintptr_t { unfilled, skipped, spent };

  struct Block : Traits::BlockBase {
    explicit Block(std::uint64_t position) : first(position) {}

    const std::uint64_t first;
    Atomic<Block*> next{nullptr};
    Slot slots[block_size]{};
  };

  /// `block` holds `position`. Only while that is the first of a block may it be the one before.
  struct End {
    Atomic<std::uint64_t> position{0};
    Atomic<Block*> block{nullptr};
  };

  static Block* make_block(std::uint64_t first) {
    auto* block = new Block(first);
    note_release(block);
    return block;
  }

  static void free_block(Block* block) noexcept {
    note_acquire(block);
    delete block;
  }

  /// Whether a producer has claimed `position`. A long queue answers without the producers' line.
  bool is_claimed(std::uint64_t position) const noexcept {
    // Both loads pair with the CAS in `push`, the first by way of the store below.
    if (position < tail_seen_.load(acquire)) return true;
    const std::uint64_t tail = tail_.position.load(seq_cst);
    if (position >= tail) return false;
    tail_seen_.store(tail, release);
    return true;
  }

  /// `flag` is `held` for the holder, and 0 for others: with the wrong one no position is in range.
  T* pop_before(std::uint64_t end, std::uint64_t flag) noexcept {
    for (;;) {
      std::uint64_t head = head_.position.load(seq_cst);
      const std::uint64_t position = head ^ flag;
      if (position >= end || !is_claimed(position)) return nullptr;
      Block* block = block_at(head_, position);
      const std::size_t offset = position % block_size;
      prefetch(&block->slots[offset], 1);
      Sync::weak_point();
      // Pairs with the load above, which then sees `head_.block` as this thread did.
      if (!head_.position.compare_exchange_strong(head, head + 1, seq_cst, relaxed)) continue;
      prefetch_later_item(*block, position);
      if (T* item = take(block->slots[offset])) return item;
    }
  }

  /// Items were last written by their producers, so a consumer of a long queue fetches them early.
  void prefetch_later_item(const Block& block, std::uint64_t position) const noexcept {
    constexpr std::size_t ahead = 4;
    const std::size_t offset = position % block_size + ahead;
    if (offset < block_size && position + ahead < tail_seen_.load(relaxed)) {
      const std::uintptr_t item = block.slots[offset].load(relaxed);
      if (item > spent) prefetch(reinterpret_cast<const void*>(item), sizeof(T) + cache_line);
    }
  }

  /// False if the slot's consumer has skipped it. Either way its block may be gone on return.
  static bool fill(Slot& slot, T& item) noexcept {
    Sync::weak_point();
    note_release(&item);
    std::uintptr_t seen = unfilled;
    const auto address = reinterpret_cast<std::uintptr_t>(&item);
    // Success pairs with the loads in `take`, and failure with its skip.
    if (slot.compare_exchange_strong(seen, address, acq_rel, acquire)) return true;
    slot.store(spent, release);  // Pairs with `is_spent`.
    return false;
  }

  /// Null if the slot's producer is held up, and must claim another. Its block may then be gone.
  static T* take(Slot& slot) noexcept {
    Sync::weak_point();
    std::uintptr_t seen = slot.load(acquire);  // All of these pair with the CAS in `fill`.
    for (unsigned looks = 1; seen == unfilled && looks < Traits::patience; ++looks) {
      cpu_relax();
      seen = slot.load(acquire);
    }
    if (seen == unfilled && slot.compare_exchange_strong(seen, skipped, acq_rel, acquire)) {
      return nullptr;
    }
    BULKHEAD_ASSERT(seen > spent);
    slot.store(spent, release);  // Pairs with `is_spent`.
    T* item = reinterpret_cast<T*>(seen);
    note_acquire(item);
    return item;
  }

  /// The block of `position`, to be followed only once a claim has shown that `end` was still
  /// there. Null if a new one is needed and there is no memory.
  Block* block_at(End& end, std::uint64_t position) noexcept {
    if (position % block_size == 0) [[unlikely]] {
      return enter_block(end, position);
    }
    return end.block.load(acquire);  // Pairs with the CAS in `enter_block`.
  }

  /// Every thread that finds `end` at the start of a block does this, so none waits for another.
  [[gnu::noinline]] Block* enter_block(End& end, std::uint64_t position) noexcept {
    entering_.fetch_add(1, acq_rel);  // Pairs with the decrement below.
    Block* block = end.block.load(acquire);
    Sync::weak_point();
    if (block->first < position) {
      Block* before = std::exchange(block, successor(*block));
      if (block != nullptr) end.block.compare_exchange_strong(before, block, acq_rel, acquire);
    }
    // Whoever enters after the last has left finds both ends at this block or beyond.
    const std::uint64_t passed = head_.block.load(acquire)->first;
    if (entering_.fetch_sub(1, acq_rel) == 1) free_spent_before(passed);
    return block;
  }

  static Block* successor(Block& block) noexcept {
    Block* next = block.next.load(acquire);  // Pairs with the CAS below.
    if (next != nullptr) return next;
    try {
      Block* made = make_block(block.first + block_size);
      if (block.next.compare_exchange_strong(next, made, acq_rel, acquire)) return made;
      free_block(made);
      return next;
    } catch (const std::bad_alloc&) {
      return block.next.load(acquire);
    }
  }

  static bool is_spent(const Block& block) noexcept {
    return std::ranges::all_of(block.slots,
                               [](const Slot& slot) { return slot.load(acquire) == spent; });
  }

  /// What is left now, because another thread is at this or still at a slot, goes with a later
  /// call.
  void free_spent_before(std::uint64_t position) noexcept {
    if (is_freeing_.exchange(true, acquire)) return;  // Pairs with the store below.
    Block* kept = nullptr;
    for (Block* block = oldest_; block->first < position;) {
      Block* next = block->next.load(relaxed);
      if (is_spent(*block)) {
        kept != nullptr ? kept->next.store(next, relaxed) : void(oldest_ = next);
        free_block(block);
      } else {
        kept = block;
      }
      block = next;
    }
    is_freeing_.store(false, release);
  }

  alignas(cache_line) End tail_;
  alignas(cache_line) End head_;
  mutable Atomic<std::uint64_t> tail_seen_{0};  // Never ahead of the tail.
  alignas(cache_line) Atomic<unsigned> entering_{0};
  Atomic<bool> is_freeing_{false};  // Whoever sets it owns `oldest_`, and the links of past blocks.
  Block* oldest_;
};

}  // namespace bulkhead::detail
