#pragma once

#include <cstdint>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Where one outcome, of a future or a `Signal`, meets its one observer.
///
/// Invariant: the state is empty, an observer, or done, which is final. An attached observer is
/// returned by `publish` or taken back by `detach`, never both.
template <class Observer, class Sync = NativeSync>
class CompletionSlot {
 public:
  enum class Attach : unsigned char { attached, already_done, taken };

  /// True for one caller, who alone may write the outcome and publish. It orders no memory. A lone
  /// publisher need not call it.
  bool claim() noexcept { return !claimed_.exchange(true, relaxed); }

  /// Once only. Gives the observer, if any, for the caller to wake. The slot may be gone by then.
  Observer* publish() noexcept {
    Sync::weak_point();
    note_release(this);
    // Releases the outcome to `is_done` and `attach`; acquires the observer from `attach`.
    const std::uintptr_t observer = state_.exchange(done, acq_rel);
    BULKHEAD_ASSERT(observer != done);
    note_acquire(this);
    Sync::weak_point();
    return reinterpret_cast<Observer*>(observer);
  }

  bool is_done() const noexcept {
    if (state_.load(acquire) != done) return false;  // Pairs with `publish`.
    note_acquire(this);
    return true;
  }

  Attach attach(Observer& observer) noexcept {
    std::uintptr_t seen = empty;
    Sync::weak_point();
    note_release(this);
    // Releases the observer to `publish`, or acquires the outcome from it.
    if (state_.compare_exchange_strong(seen, address(observer), acq_rel, acquire)) {
      return Attach::attached;
    }
    note_acquire(this);
    return seen == done ? Attach::already_done : Attach::taken;
  }

  /// False if `publish` has taken the observer. It orders no memory, since no outcome is read.
  bool detach(Observer& observer) noexcept {
    std::uintptr_t seen = address(observer);
    Sync::weak_point();
    return state_.compare_exchange_strong(seen, empty, relaxed, relaxed);
  }

 private:
  friend struct DebugLayout;

  static constexpr std::uintptr_t empty = 0;
  static constexpr std::uintptr_t done = 1;

  static std::uintptr_t address(Observer& observer) noexcept {
    return reinterpret_cast<std::uintptr_t>(&observer);
  }

  typename Sync::template Atomic<std::uintptr_t> state_{empty};
  typename Sync::template Atomic<bool> claimed_{false};
};

}  // namespace bulkhead::detail
