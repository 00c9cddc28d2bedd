#pragma once

#include <cstdint>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Tells a joiner that its stolen fork is done, and lets it sleep until then.
///
/// Invariant: only the joiner sets `asleep`, and whoever takes that away wakes it. `done` is final.
template <class Sync = NativeSync>
class ForkLatch {
 public:
  /// Thief. The fork, and this latch, may be gone as soon as the exchange is over.
  void open() noexcept {
    note_release(&state_);
    const std::uint32_t before = state_.exchange(done, release);  // Pairs with `is_open`.
    BULKHEAD_ASSERT(before != done);
    if (before == asleep) Sync::wake(state_);
    Sync::weak_point();
  }

  bool is_open() const noexcept {
    if (state_.load(acquire) != done) return false;
    note_acquire(&state_);
    return true;
  }

  /// Joiner. Sleeps, unless `last_look` finds work after the intent is visible to pushers.
  template <class LastLook>
  void sleep_unless(LastLook&& last_look) noexcept {
    Sync::weak_point();
    if (!change(running, asleep)) return;
    Sync::fence();  // Pairs with the fence in `Demand::answer`.
    if (!last_look()) Sync::wait(state_, asleep);
    change(asleep, running);
  }

  /// A worker that has pushed work under this fork.
  void rouse() noexcept {
    if (state_.load(relaxed) == asleep && change(asleep, running)) Sync::wake(state_);
  }

 private:
  enum : std::uint32_t { running, asleep, done };

  bool change(std::uint32_t from, std::uint32_t to) noexcept {
    return state_.compare_exchange_strong(from, to, relaxed, relaxed);
  }

  typename Sync::Word state_{running};
};

}  // namespace bulkhead::detail
