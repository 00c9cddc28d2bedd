#pragma once

#include <cstdint>
#include <memory>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// A Chase-Lev deque of pointers: its owner pushes and pops the newest, thieves take the oldest.
///
/// Invariant: the items are the indices [top, bottom), and `top` only rises. An item that is the
/// oldest leaves only through a CAS on `top`. So if a thief's CAS succeeds, the item was in the
/// deque all the time since the thief read `top`.
template <class T, class Sync = NativeSync, std::int64_t FirstCapacity = 256>
class StealDeque {
  template <class U>
  using Atomic = typename Sync::template Atomic<U>;

 public:
  /// Owner only. Throws bad_alloc, with nothing changed, if it cannot grow.
  void push(T* item) {
    const std::int64_t bottom = bottom_.load(relaxed);
    if (bottom >= limit_) [[unlikely]] {
      make_room(bottom);
    }
    slots_[bottom & mask_].store(item, relaxed);
    bottom_.store(bottom + 1, release);  // Pairs with the load in `steal`.
  }

  /// Owner only. Takes back the newest item; false if thieves have left none.
  bool pop() noexcept {
    const std::int64_t newest = bottom_.load(relaxed) - 1;
    // This store and load, and the two loads in `steal`, are sequentially consistent: either the
    // thief sees the lower bottom or the owner sees how far the thieves have come.
    bottom_.store(newest, seq_cst);
    Sync::weak_point();
    const std::int64_t top = top_.load(seq_cst);
    if (top < newest) [[likely]] {
      return true;
    }
    return pop_last(top, newest);
  }

  /// Owner only. What `pop` would take; it may be stolen at any moment, so do not follow it.
  T* peek() const noexcept {
    const std::int64_t bottom = bottom_.load(relaxed);
    return top_.load(relaxed) < bottom ? slots_[(bottom - 1) & mask_].load(relaxed) : nullptr;
  }

  /// Any thread. `allowed` runs between the look and the claim, so whatever it reads about the
  /// owner was true while the item was here. Null if empty, not allowed, or lost to another.
  template <class Allowed>
  T* steal(Allowed&& allowed) noexcept {
    std::int64_t top = top_.load(seq_cst);
    if (top >= bottom_.load(seq_cst)) return nullptr;
    Sync::weak_point();
    // Pairs with the stores in `make_room` and `shrink`.
    T* item = ring_.load(acquire) == nullptr ? first_slots_[top & first_mask].load(relaxed)
                                             : read_grown(top);
    if (!allowed()) return nullptr;
    __builtin_prefetch(item);  // Its cache miss then overlaps with the claim's.
    Sync::weak_point();
    if (!top_.compare_exchange_strong(top, top + 1, seq_cst, relaxed)) return nullptr;
    note_acquire(&bottom_);
    return item;
  }

  bool empty() const noexcept { return top_.load(relaxed) >= bottom_.load(relaxed); }

  /// Owner only, while the deque is empty. Frees what it has grown by, if that is over `capacity`
  /// items. If a thief is still reading, it does nothing.
  void shrink(std::int64_t capacity) noexcept {
    BULKHEAD_ASSERT(empty());
    if (!owned_ || mask_ < capacity) return;
    // These and their two partners in `read_grown` are sequentially consistent: either the thief
    // sees that the rings are gone or the owner sees the thief.
    ring_.store(nullptr, seq_cst);
    Sync::weak_point();
    if (readers_.load(seq_cst) != 0) return ring_.store(owned_.get(), release);
    owned_.reset();
    slots_ = first_slots_;
    mask_ = first_mask;
    limit_ = 0;
  }

  /// For pushes made by code that a user's ThreadSanitizer cannot see.
  void note_push() const noexcept { note_release(&bottom_); }

 private:
  static constexpr std::int64_t first_mask = FirstCapacity - 1;

  struct Ring {
    std::int64_t mask;
    Atomic<T*>* slots;
    std::unique_ptr<Atomic<T*>[]> storage;
    std::unique_ptr<Ring> outgrown;  // A slow thief may still be reading it.
  };

  /// The deque shrinks only when empty, so what a thief reads across that fails its claim.
  [[gnu::noinline]] T* read_grown(std::int64_t top) noexcept {
    readers_.fetch_add(1, seq_cst);
    const Ring* ring = ring_.load(seq_cst);
    Sync::weak_point();
    T* item = ring != nullptr ? ring->slots[top & ring->mask].load(relaxed) : nullptr;
    readers_.fetch_sub(1, release);  // Pairs with the load in `shrink`.
    return item;
  }

  [[gnu::noinline]] bool pop_last(std::int64_t top, std::int64_t newest) noexcept {
    Sync::weak_point();
    const bool won = top == newest && top_.compare_exchange_strong(top, top + 1, seq_cst, relaxed);
    bottom_.store(newest + 1, release);  // Pairs with `steal`.
    return won;
  }

  [[gnu::noinline]] void make_room(std::int64_t bottom) {
    // Pairs with the CAS in `steal`: the thief has read its slot before the owner reuses it.
    const std::int64_t top = top_.load(acquire);
    if (bottom - top > mask_) {
      auto ring = std::make_unique<Ring>();
      ring->mask = 2 * mask_ + 1;
      ring->storage = std::make_unique<Atomic<T*>[]>(static_cast<std::size_t>(ring->mask + 1));
      ring->slots = ring->storage.get();
      for (std::int64_t i = top; i < bottom; ++i) {
        ring->slots[i & ring->mask].store(slots_[i & mask_].load(relaxed), relaxed);
      }
      ring->outgrown = std::move(owned_);
      owned_ = std::move(ring);
      slots_ = owned_->slots;
      mask_ = owned_->mask;
      ring_.store(owned_.get(), release);
    }
    limit_ = top + mask_ + 1;
  }

  alignas(cache_line) Atomic<std::int64_t> bottom_{0};
  std::int64_t limit_ = 0;  // Pushes below it need not look at `top_`.
  std::int64_t mask_ = first_mask;
  Atomic<T*>* slots_ = first_slots_;
  std::unique_ptr<Ring> owned_;
  alignas(cache_line) Atomic<std::int64_t> top_{0};
  Atomic<const Ring*> ring_{nullptr};  // Null while the items are in `first_slots_`.
  Atomic<unsigned> readers_{0};        // Thieves inside `read_grown`.
  // Here and not on the heap, so that they are on the worker's node with the rest of it.
  alignas(cache_line) Atomic<T*> first_slots_[FirstCapacity]{};
};

}  // namespace bulkhead::detail
