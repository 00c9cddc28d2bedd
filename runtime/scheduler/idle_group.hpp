#pragma once

#include <bit>
#include <cstdint>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Which of a few neighbouring workers sleep, and which search. One word holds both masks.
///
/// Invariant: work that is on offer is seen by a searcher, or nobody sleeps. A producer publishes
/// its work, fences, and calls `ensure_searcher`. A searcher stops being one in two ways, and after
/// both it fences and looks for work once more: by `sleep_unless`, and by `end_search`, where the
/// last one must call `ensure_searcher` for what it sees. A sleeper is made a searcher by the same
/// CAS that clears its bit, so a burst of work wakes workers one after another.
template <class Sync = NativeSync>
class alignas(cache_line) IdleGroup {
 public:
  static constexpr unsigned size = 8;

  /// Returns how many search now.
  unsigned begin_search(unsigned member) noexcept {
    const std::uint64_t before = state_.fetch_add(searching(member), seq_cst);
    BULKHEAD_ASSERT(member < size && (before & either(member)) == 0);
    return std::popcount(searchers(before)) + 1;
  }

  /// True for the last searcher.
  bool end_search(unsigned member) noexcept {
    const std::uint64_t before = state_.fetch_sub(searching(member), seq_cst);
    BULKHEAD_ASSERT((before & either(member)) == searching(member));
    return std::has_single_bit(searchers(before));
  }

  /// For a searcher, which it is again on return.
  template <class LastLook>
  void sleep_unless(unsigned member, LastLook&& last_look) noexcept {
    Sync::weak_point();
    const std::uint64_t before = state_.fetch_add(asleep(member) - searching(member), seq_cst);
    BULKHEAD_ASSERT((before & either(member)) == searching(member));
    Sync::fence();  // Pairs with the producer's, between its push and `ensure_searcher`.
    if (last_look()) {
      turn_searcher(member);
      return;
    }
    for (;;) {
      const std::uint32_t rings = bells_[member].load(acquire);  // Pairs with `ring`.
      if ((state_.load(acquire) & asleep(member)) == 0) return;
      Sync::weak_point();
      Sync::wait(bells_[member], rings);
    }
  }

  /// False if every member is busy. `choose` picks a member from the mask of sleepers. A lone
  /// searcher that `is_held_up` will get to the work, but late, so a sleeper is woken all the same.
  template <class Choose, class IsHeldUp>
  bool ensure_searcher(Choose&& choose, IsHeldUp&& is_held_up) noexcept {
    std::uint64_t seen = state_.load(seq_cst);
    while (sleepers(seen) != 0) {
      const std::uint32_t awake = searchers(seen);
      if (awake != 0 && !(std::has_single_bit(awake) && is_held_up(std::countr_zero(awake)))) break;
      const unsigned member = choose(sleepers(seen));
      BULKHEAD_ASSERT((seen & either(member)) == asleep(member));
      if (state_.compare_exchange_strong(seen, seen ^ either(member), seq_cst, seq_cst)) {
        ring(member);
        return true;
      }
    }
    return seen != 0;
  }

  void wake(unsigned member) noexcept {
    if (turn_searcher(member)) ring(member);
  }

  /// Makes one more sleeper a searcher. False if there is none.
  bool wake_any() noexcept {
    const std::uint32_t all = sleepers(state_.load(relaxed));
    if (all != 0) wake(static_cast<unsigned>(std::countr_zero(all)));
    return all != 0;
  }

  /// A mask of the members that neither sleep nor search, and of those that there never were.
  std::uint32_t busy() const noexcept {
    const std::uint64_t state = state_.load(seq_cst);
    return sleepers(~(state | state >> size));
  }

  bool is_busy(unsigned member) const noexcept { return (busy() >> member & 1) != 0; }
  bool is_searching(unsigned member) const noexcept {
    return (state_.load(relaxed) & searching(member)) != 0;
  }
  bool is_asleep(unsigned member) const noexcept {
    return (state_.load(seq_cst) & asleep(member)) != 0;
  }
  bool has_sleepers() const noexcept { return sleepers(state_.load(seq_cst)) != 0; }
  unsigned searcher_count() const noexcept {
    return std::popcount(searchers(state_.load(relaxed)));
  }
  bool has_idle() const noexcept { return state_.load(seq_cst) != 0; }

 private:
  static std::uint64_t asleep(unsigned member) noexcept { return std::uint64_t{1} << member; }
  static std::uint64_t searching(unsigned member) noexcept { return asleep(member) << size; }
  static std::uint64_t either(unsigned member) noexcept {
    return asleep(member) | searching(member);
  }
  static std::uint32_t sleepers(std::uint64_t state) noexcept {
    return static_cast<std::uint32_t>(state % asleep(size));
  }
  static std::uint32_t searchers(std::uint64_t state) noexcept { return sleepers(state >> size); }

  bool turn_searcher(unsigned member) noexcept {
    std::uint64_t seen = state_.load(seq_cst);
    while ((seen & asleep(member)) != 0) {
      if (state_.compare_exchange_strong(seen, seen ^ either(member), seq_cst, seq_cst)) {
        return true;
      }
    }
    return false;
  }

  void ring(unsigned member) noexcept {
    Sync::weak_point();
    bells_[member].fetch_add(1, release);  // Pairs with the load in `sleep_unless`.
    Sync::wake(bells_[member]);
  }

  typename Sync::template Atomic<std::uint64_t> state_{0};
  typename Sync::Word bells_[size]{};
};

}  // namespace bulkhead::detail
