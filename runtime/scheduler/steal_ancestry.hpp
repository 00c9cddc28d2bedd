#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// The latches of the stolen forks that a worker is working under, nearest first. A joiner steals
/// only from workers whose ancestry holds the latch that it waits on.
///
/// Invariant: a worker changes its ancestry only while its deque is empty, and pushes nothing once
/// a latch in it may be open. Others read it between their look at the deque and their claim, so if
/// the claim succeeds, what they read describes the item they took.
template <class Latch, class Sync, std::size_t Depth>
class StealAncestry {
 public:
  using Copy = std::array<Latch*, Depth>;

  /// Calls `visit` for each latch until it returns true, and returns whether it did.
  template <class Visit>
  bool any_of(Visit&& visit) const noexcept {
    for (const auto& entry : latches_) {
      // Pairs with `assign`: whoever sees a newer ancestry also sees the deque emptied before it.
      Latch* latch = entry.load(acquire);
      if (latch == nullptr) break;
      if (visit(latch)) return true;
    }
    return false;
  }

  bool contains(const Latch* wanted) const noexcept {
    return any_of([&](const Latch* latch) { return latch == wanted; });
  }

  Copy copy() const noexcept {
    Copy latches{};
    any_of([next = latches.begin()](Latch* latch) mutable {
      *next++ = latch;
      return false;
    });
    return latches;
  }

  /// Makes `latch` the nearest, unless it is. The farthest falls off the end.
  static void put_first(Copy& latches, Latch* latch) noexcept {
    if (latches[0] == latch) return;
    for (Latch*& entry : latches) {
      if (latch == nullptr) break;
      std::swap(entry, latch);
    }
  }

  /// Owner only.
  void assign(const Copy& latches) noexcept {
    for (std::size_t i = 0; i < Depth; ++i) {
      if (latches[i] == nullptr && latches_[i].load(relaxed) == nullptr) break;
      Sync::weak_point();
      latches_[i].store(latches[i], release);
    }
  }

 private:
  typename Sync::template Atomic<Latch*> latches_[Depth]{};
};

}  // namespace bulkhead::detail
