#pragma once

#include <array>
#include <cstddef>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// The stolen forks that a worker is working under, nearest first. A joiner steals only from
/// workers whose ancestry holds the fork that it waits for.
///
/// Invariant: a worker changes its ancestry only while its deque is empty, and removes a fork
/// before it opens that fork's latch. Others read it between their look at the deque and their
/// claim, so if the claim succeeds, what they read describes the item they took.
template <class Fork, class Sync = NativeSync, std::size_t Depth = 15>
class StealAncestry {
 public:
  using Copy = std::array<Fork*, Depth>;

  /// Calls `visit` for each fork until it returns true, and returns whether it did.
  template <class Visit>
  bool any_of(Visit&& visit) const noexcept {
    for (const auto& entry : forks_) {
      // Pairs with `assign`: whoever sees a newer ancestry also sees the deque emptied before it.
      Fork* fork = entry.load(acquire);
      if (fork == nullptr) break;
      if (visit(fork)) return true;
    }
    return false;
  }

  bool contains(const Fork* wanted) const noexcept {
    return any_of([&](const Fork* fork) { return fork == wanted; });
  }

  /// With `skip` entries left free at the front. The farthest ancestors fall off the end.
  Copy copy(std::size_t skip = 0) const noexcept {
    Copy forks{};
    any_of([&](Fork* fork) {
      if (skip < Depth) forks[skip] = fork;
      return ++skip >= Depth;
    });
    return forks;
  }

  /// Owner only.
  void assign(const Copy& forks) noexcept {
    for (std::size_t i = 0; i < Depth; ++i) {
      if (forks[i] == nullptr && forks_[i].load(relaxed) == nullptr) break;
      Sync::weak_point();
      forks_[i].store(forks[i], release);
    }
  }

 private:
  typename Sync::template Atomic<Fork*> forks_[Depth]{};
};

}  // namespace bulkhead::detail
