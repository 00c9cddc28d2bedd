#pragma once

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Whether a stop scope has listeners that a stop must tell. Any of its tasks may be the first.
///
/// Invariant: one thread at a time has the link `under_way`, and sets the listeners up. It reads
/// the scope's stop after `try_begin`, and a stopper asks `is_surely_made` after it has written
/// that. All four are sequentially consistent, so the link fails or the stopper sees it.
template <class Sync = NativeSync>
class ScopeLink {
 public:
  /// For the scope's last user.
  bool is_none() const noexcept { return state_.load(relaxed) == State::none; }
  void undo() noexcept { state_.store(State::none, relaxed); }

  bool is_made() const noexcept {
    if (state_.load(acquire) != State::made) return false;  // Pairs with `end`.
    note_acquire(&state_);
    return true;
  }

  /// Waits out a link that is under way.
  bool is_surely_made() const noexcept {
    for (unsigned tries = 0;; Sync::back_off(tries++)) {
      const State seen = state_.load(seq_cst);
      if (seen == State::made) note_acquire(&state_);
      if (seen != State::under_way) return seen == State::made;
    }
  }

  /// False if the link is made. Otherwise `end` must follow.
  bool try_begin() noexcept {
    for (State none = State::none; !is_surely_made(); none = State::none) {
      Sync::weak_point();
      if (!state_.compare_exchange_strong(none, State::under_way, seq_cst, relaxed)) continue;
      note_acquire(&state_);
      return true;
    }
    return false;
  }

  void end(bool is_made) noexcept {
    note_release(&state_);
    state_.store(is_made ? State::made : State::none, release);  // Pairs with the three above.
  }

 private:
  friend struct DebugLayout;
  enum class State : unsigned char { none, under_way, made };

  typename Sync::template Atomic<State> state_{State::none};
};

}  // namespace bulkhead::detail
