#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// A Chase-Lev deque of pointers: its owner pushes and pops the newest, thieves take the oldest.
/// Only the oldest few are *open* to thieves, and the owner pops the others without a fence.
///
/// Invariant: the items are the indices [top, bottom), and `top` only rises. A thief takes an index
/// only below `opened_` or `forced_`. By then it sees each earlier pop of that index, and each
/// later one is fenced. An open item that is the oldest leaves only through a CAS on `top`. So if a
/// thief's CAS succeeds, the item was in the deque all the time since the thief read `top`.
template <class T, class Sync = NativeSync, std::int64_t FirstCapacity = 256,
          std::int64_t Window = 4>
class StealDeque {
  template <class U>
  using Atomic = typename Sync::template Atomic<U>;

 public:
  /// Owner only. Makes sure that a push at this depth cannot fail, or throws bad_alloc.
  void reserve() {
    if (const std::int64_t bottom = bottom_.load(relaxed); bottom >= limit_) [[unlikely]] {
      make_room(bottom);
    }
  }

  /// Owner only. Throws bad_alloc, with nothing changed, if it cannot grow.
  void push(T* item) {
    const std::int64_t bottom = bottom_.load(relaxed);
    if (bottom >= limit_) [[unlikely]] {
      make_room(bottom);
    }
    slots_[bottom & mask_].store(item, relaxed);
    bottom_.store(bottom + 1, release);  // Pairs with the load in `steal`.
  }

  /// Owner only. Says that the next push is *reluctant*: the owner expects to take it back in a
  /// moment. It is closed, unless open items lie just below it.
  void mark_reluctant() noexcept {
    if (bottom_.load(relaxed) < opened_.load(relaxed)) [[unlikely]] {
      open_next(0);
    }
    reluctant_.store(bottom_.load(relaxed), relaxed);
    reluctant_pushes_.store(reluctant_pushes_.load(relaxed) + 1, relaxed);
  }

  /// Any thread. Zero, unless the oldest item is reluctant. Then it is another for each such push.
  std::uint64_t reluctance() const noexcept {
    const std::int64_t top = top_.load(relaxed);
    const bool is_oldest = reluctant_.load(relaxed) == top && top < bottom_.load(relaxed);
    return is_oldest ? reluctant_pushes_.load(relaxed) : 0;
  }

  /// Owner only. Takes back the newest item; false if thieves have left none.
  bool pop() noexcept {
    const std::int64_t newest = bottom_.load(relaxed) - 1;
    if (withdraw(newest)) [[likely]] {
      return true;
    }
    return pop_open(newest);
  }

  /// Owner only. As a pop, `change()` and a push of the same item, but only if that is closed.
  /// Otherwise it returns false, and the owner must pop next.
  template <class Change>
  [[gnu::always_inline]] bool try_change_newest(Change&& change) noexcept {
    const std::int64_t bottom = bottom_.load(relaxed);
    const bool is_closed = withdraw(bottom - 1);
    if (is_closed) change();
    bottom_.store(bottom, release);  // As in `push`.
    return is_closed;
  }

  /// Owner only. What `pop` would take; it may be stolen at any moment, so do not follow it.
  T* peek() const noexcept { return empty() ? nullptr : newest(); }
  /// The same, but anything at all if the deque is empty.
  T* newest() const noexcept { return slots_[(bottom_.load(relaxed) - 1) & mask_].load(relaxed); }

  /// Owner only. The index of the next push. It comes back to an earlier value only when the owner
  /// has popped all that it pushed since.
  std::int64_t bottom() const noexcept { return bottom_.load(relaxed); }

  std::int64_t top() const noexcept { return top_.load(relaxed); }

  /// Owner only. Opens what thieves have asked for, or else `everything`.
  void open(bool everything) noexcept {
    if (!Sync::has_heavy_fence()) return open_below(always_open);
    open_below(std::max(asked_.load(relaxed), everything ? bottom_.load(relaxed) : 0));
  }

  /// Owner only. Opens the next `count` pushes, and in an empty deque no more than those.
  [[gnu::noinline]] void open_next(std::int64_t count) noexcept {
    std::int64_t bottom = bottom_.load(relaxed);
    // The load pairs as that in `make_room`, which will read this store instead of a thief's.
    if (const std::int64_t end = skipped_to(bottom, count);
        end != bottom && top_.load(acquire) == bottom) {
      top_.store(end, relaxed);              // Any claim that is under way fails either way.
      bottom_.store(bottom = end, release);  // Pairs with `steal`.
    }
    if (count != 0) open_below(bottom + count);
  }

  /// Owner only, after reluctant pushes: opens the usual few again.
  void reopen() noexcept {
    reluctant_.store(-1, relaxed);
    open_below(top() + Window);
  }

  /// Any thread. Starts to fetch all that a steal reads, so that the misses overlap.
  void prefetch() const noexcept {
    __builtin_prefetch(&bottom_);
    __builtin_prefetch(&first_slots_[top() & first_mask]);
  }

  /// Any thread. Whether there is an oldest item, and it is not open.
  bool is_closed() const noexcept {
    const std::int64_t top = top_.load(relaxed);
    return top < bottom_.load(relaxed) && !is_open(top);
  }

  /// A thief asks for the older half. `await_owner(is_first, is_answered)` must prompt the owner to
  /// `open`, and return after a while. If that was in vain, the thief opens them itself.
  template <class AwaitOwner>
  void insist(AwaitOwner&& await_owner) noexcept {
    const std::int64_t top = top_.load(relaxed);
    const std::int64_t wanted = top + std::max(Window, (bottom_.load(relaxed) - top) / 2);
    const bool is_first = raise(asked_, wanted) <= top;
    const auto is_answered = [&] { return is_open(top) || top_.load(relaxed) != top; };
    await_owner(is_first, is_answered);
    if (is_answered()) return;
    Sync::heavy_fence();  // Each pop now sees `asked_`, or this thread sees the pop.
    raise(forced_, wanted);
  }

  /// Any thread. `allowed` runs between the look and the claim, so whatever it reads about
  /// the owner was true while the item was here. Null if empty, closed, not allowed, or lost.
  template <class Allowed>
  T* steal(Allowed&& allowed) noexcept {
    std::int64_t top = top_.load(seq_cst);
    if (!is_open(top) || top >= bottom_.load(seq_cst)) return nullptr;
    Sync::weak_point();
    // Pairs with the stores in `make_room` and `shrink`.
    T* item = ring_.load(acquire) == nullptr ? first_slots_[top & first_mask].load(relaxed)
                                             : read_grown(top);
    __builtin_prefetch(item);  // Its cache miss then overlaps with the claim's.
    if (!allowed()) return nullptr;
    Sync::weak_point();
    if (top_.load(relaxed) != top) return nullptr;  // A CAS in vain would take the line from all.
    if (!top_.compare_exchange_strong(top, top + 1, seq_cst, relaxed)) return nullptr;
    note_acquire(&bottom_);
    return item;
  }

  /// May be out of date at once, and less than zero during a pop.
  std::int64_t size() const noexcept { return bottom_.load(relaxed) - top_.load(relaxed); }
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
  static constexpr std::int64_t always_open = std::numeric_limits<std::int64_t>::max();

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

  /// Lowers `bottom`. True if no thief can have taken the item.
  [[gnu::always_inline]] bool withdraw(std::int64_t newest) noexcept {
    bottom_.store(newest, release);  // As in `push`.
    Sync::light_fence();             // Pairs with the heavy fence in `insist`.
    Sync::weak_point();
    return newest >= opened_.load(relaxed) && newest >= asked_.load(relaxed);
  }

  bool is_open(std::int64_t index) const noexcept {
    // These pair with `open_below` and `raise`, which come after the pops that had no fence.
    return index < opened_.load(acquire) || index < forced_.load(acquire);
  }

  void open_below(std::int64_t end) noexcept {
    if (end > opened_.load(relaxed)) opened_.store(end, release);
  }

  /// What is open never closes. Instead an empty deque skips ahead, from `index` to where only
  /// `count` open indices are left.
  std::int64_t skipped_to(std::int64_t index, std::int64_t count) const noexcept {
    const std::int64_t reach = std::max(opened_.load(relaxed), asked_.load(relaxed));
    return reach != always_open ? std::max(index, reach - count) : index;
  }

  /// Gives what it was.
  static std::int64_t raise(Atomic<std::int64_t>& bound, std::int64_t to) noexcept {
    std::int64_t seen = bound.load(relaxed);
    while (seen < to && !bound.compare_exchange_weak(seen, to, release, relaxed)) {
    }
    return seen;
  }

  [[gnu::noinline]] bool pop_open(std::int64_t newest) noexcept {
    std::int64_t top = top_.load(relaxed);
    if (top < newest) {
      // This store and load, and the two loads in `steal`, are sequentially consistent: either the
      // thief sees the lower bottom or the owner sees how far the thieves have come.
      bottom_.store(newest, seq_cst);
      Sync::weak_point();
      top = top_.load(seq_cst);
      if (top < newest) {
        open_below(top + Window);
        return true;
      }
    }
    std::int64_t end = skipped_to(newest + 1, Window);
    Sync::weak_point();
    const bool won = top == newest && top_.compare_exchange_strong(top, end, seq_cst, relaxed);
    if (!won) end = newest + 1;
    bottom_.store(end, release);  // Pairs with `steal`.
    open_below(end + Window);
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
  Atomic<std::int64_t> opened_{Sync::has_heavy_fence() ? Window : always_open};  // By the owner.
  Atomic<std::int64_t> asked_{0};                                                // By thieves.
  Atomic<std::int64_t> reluctant_{-1};  // These two are hints, and order nothing.
  Atomic<std::uint64_t> reluctant_pushes_{0};
  std::int64_t limit_ = 0;  // Pushes below it need not look at `top_`.
  std::int64_t mask_ = first_mask;
  Atomic<T*>* slots_ = first_slots_;
  alignas(cache_line) Atomic<std::int64_t> top_{0};
  Atomic<std::int64_t> forced_{0};     // What was asked for before a heavy fence.
  Atomic<const Ring*> ring_{nullptr};  // Null while the items are in `first_slots_`.
  Atomic<unsigned> readers_{0};        // Thieves inside `read_grown`.
  std::unique_ptr<Ring> owned_;
  // Here and not on the heap, so that they are on the worker's node with the rest of it.
  alignas(cache_line) Atomic<T*> first_slots_[FirstCapacity]{};
};

}  // namespace bulkhead::detail
