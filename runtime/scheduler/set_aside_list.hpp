#pragma once

#include <cstddef>
#include <mutex>

#include "bulkhead/detail/base/list.hpp"
#include "bulkhead/detail/base/sync.hpp"
#include "runtime/scheduler/announce.hpp"

namespace bulkhead::detail {

/// The forks on one node that wait in no deque: what a worker left when it stepped out of a loop,
/// and what was spawned where no deque could take it. They are few, so a lock guards them.
///
/// Invariant: an entry's joiners and the idle workers do not all sleep. Whoever adds it fences and
/// then looks for them, and each of them announces its sleep, fences and then looks here.
template <class Entry, class Sync = NativeSync, class Mutex = Lock>
class alignas(cache_line) SetAsideList {
 public:
  /// The entry may be gone on return.
  static void offer(Entry& entry) noexcept {
    auto& node = *entry.node;
    const bool strict = entry.strict;
    node.set_aside.add(entry);
    announce_work(node, strict);
  }

  /// The oldest entry that is `wanted`, or null.
  template <class Wanted>
  Entry* take(Wanted&& wanted) noexcept {
    if (!has_any_.load(relaxed)) return nullptr;
    const std::lock_guard locked(lock_);
    Entry* entry = find(wanted);
    if (entry == nullptr) return nullptr;
    entries_.remove(*entry);
    has_any_.store(!entries_.empty(), relaxed);
    return entry;
  }

  template <class Wanted>
  bool has(Wanted&& wanted) noexcept {
    if (!has_any_.load(relaxed)) return false;
    const std::lock_guard locked(lock_);
    return find(wanted) != nullptr;
  }

 private:
  void add(Entry& entry) noexcept {
    const std::lock_guard locked(lock_);  // While nobody can take it, its latches exist.
    entries_.push_back(entry);
    Sync::weak_point();
    has_any_.store(true, relaxed);
    Sync::fence();  // Pairs with those in `ForkLatch::sleep_unless` and `IdleGroup::sleep_unless`.
    for (auto* latch : entry.ancestors) {
      if (latch != nullptr) latch->rouse();
    }
  }

  Entry* find(auto& wanted) const noexcept {
    Entry* entry = entries_.front();
    while (entry != nullptr && !wanted(*entry)) entry = entries_.after(*entry);
    return entry;
  }

  typename Sync::template Atomic<bool> has_any_{false};
  Mutex lock_;
  List<Entry, &Entry::link> entries_;
};

}  // namespace bulkhead::detail
