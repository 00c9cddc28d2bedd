#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// What waits in a run queue.
enum class WorkKind : unsigned char {
  resumption,
  started_job,  ///< It needs no permit.
  queued_job,
};

/// A worker's queues of the work that it has made runnable itself, one for each kind. Each is a
/// bounded ring, first in, first out. Only the owner pushes, and any thread may take.
///
/// Invariant: a ring's items are at the positions from `head` up to `tail`, and both only rise. A
/// taker reads its slots and then claims them by a CAS on `head`. The owner reuses a slot only
/// after it has seen `head` pass it, so if the claim succeeds, what was read is what was claimed.
template <class T, class Sync = NativeSync, std::size_t Capacity = 1024>
class RunQueues {
  template <class U>
  using Atomic = typename Sync::template Atomic<U>;

 public:
  /// What another worker sees of some of the rings.
  struct Look {
    std::uint64_t taken = 0;  ///< Stays the same for as long as nothing leaves.
    std::uint64_t length = 0;
  };

  /// Owner only. False if the ring is nearly full: the rest is for `steal_half`, or a worker with
  /// much to do could never help one that is stuck. With `seq_cst`, the push is also its fence.
  bool try_push(WorkKind kind, T& item, std::memory_order order = release) noexcept {
    Ends& ring = ends(kind);
    const std::uint64_t tail = ring.tail.load(relaxed);
    // Pairs with the CAS in `claim`.
    if (tail - ring.head.load(acquire) >= Capacity - Capacity / 8) return false;
    note_release(&item);
    slot(kind, tail).store(&item, relaxed);
    Sync::weak_point();
    order == seq_cst ? ring.tail.store(tail + 1, seq_cst) : ring.tail.store(tail + 1, release);
    return true;
  }

  /// The oldest item, or null. With `only`, null unless it is that one.
  T* pop(WorkKind kind, const T* only = nullptr) noexcept {
    for (;;) {
      const auto [head, length] = look(kind);
      if (length == 0) return nullptr;
      T* item = slot(kind, head).load(relaxed);
      if (only != nullptr && item != only) return nullptr;
      if (!claim(kind, head, 1)) continue;
      note_acquire(item);
      // The next may have been stolen, and then another core wrote it last.
      if (length > 1) prefetch(slot(kind, head + 1).load(relaxed), 3 * cache_line);
      return item;
    }
  }

  /// Owner only. Moves here the older half of a ring of `victim`, as far as there is room. False if
  /// it moved none.
  bool steal_half(WorkKind kind, RunQueues& victim) noexcept {
    Ends& ring = ends(kind);
    const std::uint64_t tail = ring.tail.load(relaxed);
    const auto [head, length] = victim.look(kind);
    const std::uint64_t room = Capacity - (tail - ring.head.load(acquire));  // As in `try_push`.
    const std::uint64_t count = std::min(length - length / 2, room);
    for (std::uint64_t i = 0; i < count; ++i) {
      slot(kind, tail + i).store(victim.slot(kind, head + i).load(relaxed), relaxed);
    }
    if (count == 0 || !victim.claim(kind, head, count)) return false;
    victim.steals_.fetch_add(1, relaxed);
    ring.tail.store(tail + count, release);  // Pairs with `look`.
    return true;
  }

  bool empty(WorkKind kind) const noexcept { return look(kind).length == 0; }

  /// How often `steal_half` has taken from here. It orders no memory.
  std::uint64_t steals() const noexcept { return steals_.load(relaxed); }

  /// The sum of the rings up to `last`.
  Look look_up_to(WorkKind last) const noexcept {
    Look sum;
    for (unsigned kind = 0; kind <= static_cast<unsigned>(last); ++kind) {
      const Look one = look(static_cast<WorkKind>(kind));
      sum = {sum.taken + one.taken, sum.length + one.length};
    }
    return sum;
  }

 private:
  static constexpr std::size_t kinds = 3;

  struct Ends {
    Atomic<std::uint64_t> head{0};
    Atomic<std::uint64_t> tail{0};
  };

  Ends& ends(WorkKind kind) noexcept { return ends_[static_cast<std::size_t>(kind)]; }

  Atomic<T*>& slot(WorkKind kind, std::uint64_t position) noexcept {
    return slots_[static_cast<std::size_t>(kind)][position % Capacity];
  }

  Look look(WorkKind kind) const noexcept {
    const Ends& ring = ends_[static_cast<std::size_t>(kind)];
    // The first pairs with `claim`, so the tail is no older. The second pairs with the pushes.
    const std::uint64_t head = ring.head.load(seq_cst);
    return {head, ring.tail.load(seq_cst) - head};
  }

  bool claim(WorkKind kind, std::uint64_t head, std::uint64_t count) noexcept {
    Sync::weak_point();
    return ends(kind).head.compare_exchange_strong(head, head + count, seq_cst, relaxed);
  }

  // On one line, which is all that a look reads.
  alignas(cache_line) std::array<Ends, kinds> ends_{};
  Atomic<std::uint64_t> steals_{0};
  alignas(cache_line) std::array<std::array<Atomic<T*>, Capacity>, kinds> slots_{};
};

}  // namespace bulkhead::detail
