#pragma once

#include <cstdint>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Where the one outcome of a future meets its one observer.
///
/// Invariant: one caller of `claim` wins, and only it writes the outcome and then calls `publish`.
/// An attached observer is returned by `publish` or taken back by `detach`, never both.
template <class Observer, class Sync = NativeSync>
class CompletionSlot {
 public:
  enum class Attach : unsigned char { attached, already_done, taken };

  bool claim() noexcept { return !claimed_.exchange(true, relaxed); }

  Observer* publish() noexcept {
    Sync::weak_point();
    note_release(this);
    // Releases the outcome to `is_done` and `attach`; acquires the observer from `attach`.
    const std::uintptr_t observer = state_.exchange(done, acq_rel);
    note_acquire(this);
    Sync::weak_point();
    return reinterpret_cast<Observer*>(observer);
  }

  bool is_done() const noexcept {
    if (state_.load(acquire) != done) return false;
    note_acquire(this);
    return true;
  }

  Attach attach(Observer& observer) noexcept {
    std::uintptr_t seen = empty;
    Sync::weak_point();
    note_release(this);
    if (state_.compare_exchange_strong(seen, address(observer), acq_rel, acquire)) {
      return Attach::attached;
    }
    note_acquire(this);
    return seen == done ? Attach::already_done : Attach::taken;
  }

  bool detach(Observer& observer) noexcept {
    std::uintptr_t seen = address(observer);
    Sync::weak_point();
    return state_.compare_exchange_strong(seen, empty, relaxed, relaxed);
  }

 private:
  static constexpr std::uintptr_t empty = 0;
  static constexpr std::uintptr_t done = 1;

  static std::uintptr_t address(Observer& observer) noexcept {
    return reinterpret_cast<std::uintptr_t>(&observer);
  }

  typename Sync::template Atomic<std::uintptr_t> state_{empty};
  typename Sync::template Atomic<bool> claimed_{false};
};

}  // namespace bulkhead::detail
