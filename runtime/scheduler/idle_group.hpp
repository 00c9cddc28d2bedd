#pragma once

#include <bit>
#include <cstdint>

#include "bulkhead/detail/sync.hpp"

namespace bulkhead::detail {

/// Which of up to 32 workers sleep, and how many search. One word holds both.
///
/// Invariant: work that is on offer is seen by a searcher, or nobody sleeps. A producer publishes
/// its work, fences, and calls `ensure_searcher`. A searcher stops being one in two ways, and after
/// both it fences and looks for work once more: by `sleep_unless`, and by `end_search`, where the
/// last one must call `ensure_searcher` for what it sees. A sleeper is made a searcher by the same
/// CAS that clears its bit, so a burst of work wakes workers one after another.
template <class Sync = NativeSync>
class alignas(cache_line) IdleGroup {
 public:
  static constexpr unsigned size = 32;

  /// Returns how many search now.
  unsigned begin_search() noexcept {
    return searchers(state_.fetch_add(one_searcher, seq_cst)) + 1;
  }

  /// True for the last searcher.
  bool end_search() noexcept { return searchers(state_.fetch_sub(one_searcher, seq_cst)) == 1; }

  /// For a searcher, which it is again on return.
  template <class LastLook>
  void sleep_unless(unsigned member, LastLook&& last_look) noexcept {
    const std::uint64_t bit = std::uint64_t{1} << member;
    Sync::weak_point();
    state_.fetch_add(bit - one_searcher, seq_cst);
    Sync::fence();  // Pairs with the producer's, between its push and `ensure_searcher`.
    if (last_look()) {
      turn_searcher(bit);
      return;
    }
    for (;;) {
      const std::uint32_t rings = bells_[member].load(acquire);  // Pairs with `ring`.
      if ((state_.load(acquire) & bit) == 0) return;
      Sync::weak_point();
      Sync::wait(bells_[member], rings);
    }
  }

  /// False if every member is busy. `choose` picks a member from the mask of sleepers.
  template <class Choose>
  bool ensure_searcher(Choose&& choose) noexcept {
    std::uint64_t seen = state_.load(seq_cst);
    while (seen != 0 && searchers(seen) == 0) {
      const unsigned member = choose(static_cast<std::uint32_t>(seen));
      const std::uint64_t next = seen - (std::uint64_t{1} << member) + one_searcher;
      if (state_.compare_exchange_strong(seen, next, seq_cst, seq_cst)) {
        ring(member);
        return true;
      }
    }
    return seen != 0;
  }

  void wake(unsigned member) noexcept {
    if (turn_searcher(std::uint64_t{1} << member)) ring(member);
  }

  bool has_sleepers() const noexcept {
    return static_cast<std::uint32_t>(state_.load(seq_cst)) != 0;
  }
  bool has_idle() const noexcept { return state_.load(seq_cst) != 0; }

 private:
  static constexpr std::uint64_t one_searcher = std::uint64_t{1} << size;
  static unsigned searchers(std::uint64_t state) noexcept {
    return static_cast<unsigned>(state >> size);
  }

  bool turn_searcher(std::uint64_t bit) noexcept {
    std::uint64_t seen = state_.load(seq_cst);
    while ((seen & bit) != 0) {
      if (state_.compare_exchange_strong(seen, seen - bit + one_searcher, seq_cst, seq_cst)) {
        return true;
      }
    }
    return false;
  }

  void ring(unsigned member) noexcept {
    Sync::weak_point();
    bells_[member].fetch_add(1, release);
    Sync::wake(bells_[member]);
  }

  typename Sync::template Atomic<std::uint64_t> state_{0};
  typename Sync::Word bells_[size]{};
};

}  // namespace bulkhead::detail
