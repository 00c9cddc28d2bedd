#pragma once

#include <algorithm>
#include <cstddef>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"
#include "runtime/scheduler/announce.hpp"
#include "runtime/scheduler/steal_ancestry.hpp"

namespace bulkhead::detail {

/// The order of a worker's steps in stealing, leapfrogging, sleep and wake. It is a base of
/// `Worker`, and of the workers of the model checker, which therefore runs this very code. The
/// invariants are those of `IdleGroup`, `Demand`, `ForkLatch` and `StealAncestry`.
///
/// `Self` has the deques `forks` and `runnables`, a `demand`, and the functions that worker.hpp
/// lists for this class. Those choose where to look and for how long, and keep the records.
template <class Self, class Fork, class Runnable, class Sync = NativeSync, std::size_t Depth = 15>
class Searcher {
 public:
  /// Work that was found: a runnable, a stolen fork, or neither.
  struct Found {
    explicit operator bool() const noexcept { return runnable != nullptr || fork != nullptr; }

    Runnable* runnable = nullptr;
    Fork* fork = nullptr;
    bool strict = false;
  };

  /// Looks for work, and sleeps while there is none. Finds nothing only if the worker must retire.
  Found search() noexcept {
    BULKHEAD_ASSERT(holds_nothing());
    auto& group = self().group();
    self().demand.arm();
    bool spins = group.begin_search(self().member()) <= self().most_spinners();
    Found found;
    while (!found && !self().is_retiring()) {
      auto spin = self().begin_spin(spins, group.has_one_searcher());
      do {
        found = self().look_everywhere();
      } while (!found && !self().is_retiring() && spin.again());
      if (found) break;
      self().while_idle([&] {
        group.sleep_unless(self().member(), [&] {
          const bool has_work = last_look(nullptr);
          if (!has_work) self().count_sleep();
          return has_work;
        });
      });
      spins = true;
    }
    if (group.end_search(self().member())) pass_search_on();
    return found;
  }

  /// For the last searcher when it stops, and a worker that leaves: producers may have relied on
  /// it.
  void pass_search_on() noexcept {
    Sync::fence();  // Pairs with the producer's, as in `IdleGroup::sleep_unless`.
    if (!has_sleepers_for(self().node(), false)) return;
    for (auto* node : self().node().nearest) {
      for (const bool strict : {true, false}) {
        const bool has_work =
            self().has_shared(*node, strict) ||
            std::ranges::any_of(node->workers(), [&](const Searcher* other) {
              return !other->holds_nothing() && other->confined_.load(relaxed) == strict;
            });
        // A searcher that was called for work that anyone may take inherits the whole duty.
        if (has_work && announce_work(*node, strict) && !strict) return;
      }
    }
  }

  /// Whether a shared queue holds work for this worker. Those of another node are left to that
  /// node's workers for as long as one of them is idle.
  bool may_take_shared() const noexcept {
    return std::ranges::any_of(self().node().nearest, [&](auto* node) {
      const bool own = node == &self().node();
      return ((own || node->is_deserted()) && self().has_shared(*node, true)) ||
             ((own || !node->has_idle()) && self().has_shared(*node, false));
    });
  }

  /// With `under`, only a fork that descends from it. Pass a fork to `run_stolen` before the next
  /// steal.
  Found steal_from(Self& other, const Fork* under) noexcept {
    const Searcher& victim = other;
    BULKHEAD_ASSERT(&victim != this);
    Found found;
    const auto allowed = [&] {
      found.strict = victim.confined_.load(acquire);  // Pairs with `confine`.
      return !found.strict || &other.node() == &self().node();
    };
    if (victim.works_under(under)) {
      Sync::weak_point();
      found.fork = other.forks.steal([&] {
        self().let_ripen();
        stolen_under_ = victim.ancestry_.copy(1);
        // Again, since only what is read between the look and the claim is true of the item.
        return allowed() && victim.works_under(under);
      });
      stolen_under_[0] = found.fork;
    }
    if (!found && under == nullptr) found.runnable = other.runnables.steal(allowed);
    if (found) self().count_steal(other);
    return found;
  }

  /// Tells thieves whether the work that this worker is about to run must stay on its node.
  void confine(bool strict) noexcept {
    BULKHEAD_ASSERT(holds_nothing());
    confined_.store(strict, release);  // As `StealAncestry::assign`.
    self().demand.arm();               // Sleepers on other nodes may matter again.
  }

  /// The fork may be gone on return.
  void run_stolen(Fork& fork) noexcept {
    BULKHEAD_ASSERT(stolen_under_[0] == &fork && self().forks.empty());
    const Ancestors outer = ancestry_.copy();
    ancestry_.assign(stolen_under_);
    self().demand.arm();  // A joiner of these ancestors may be asleep already.
    self().run_fork(fork);
    BULKHEAD_ASSERT(self().forks.empty());
    ancestry_.assign(outer);
    fork.latch.open();
  }

  /// Returns once a thief has finished `fork`. Meanwhile runs only work forked under it.
  void leapfrog(Fork& fork) noexcept {
    while (Fork* descendant = search_under(fork)) run_stolen(*descendant);
    // Joiners of outer forks may have gone to sleep while the ancestry was another.
    self().demand.arm();
  }

  /// After a push that found the demand raised: wakes the joiners and a sleeper who could use it.
  void wake_for_push() noexcept {
    self().demand.answer([this] {
      ancestry_.any_of([](Fork* ancestor) {
        ancestor->latch.rouse();
        return false;
      });
      const bool strict = confined_.load(relaxed);
      if (!has_sleepers_for(self().node(), strict)) return false;
      announce_work(self().node(), strict);
      return true;
    });
  }

 private:
  friend Self;
  Searcher() = default;

  using Ancestry = StealAncestry<Fork, Sync, Depth>;
  using Ancestors = typename Ancestry::Copy;

  Self& self() noexcept { return static_cast<Self&>(*this); }
  const Self& self() const noexcept { return static_cast<const Self&>(*this); }

  bool holds_nothing() const noexcept { return self().forks.empty() && self().runnables.empty(); }

  /// All work is under null.
  bool works_under(const Fork* fork) const noexcept {
    return fork == nullptr || ancestry_.contains(fork);
  }

  bool may_steal_from(const Searcher& victim) const noexcept {
    // Pairs with `confine`.
    return &victim.self().node() == &self().node() || !victim.confined_.load(acquire);
  }

  /// Null once `awaited` is done.
  Fork* search_under(Fork& awaited) noexcept {
    for (auto spin = self().begin_spin(true, true); !awaited.latch.is_open();) {
      if (Fork* descendant = self().look_under(awaited)) return descendant;
      if (spin.again()) continue;
      self().while_joining(
          [&] { awaited.latch.sleep_unless([&] { return last_look(&awaited); }); });
      spin = self().begin_spin(true, true);
    }
    return nullptr;
  }

  /// Whether there is work that this worker may run. Its intent to sleep must be visible already.
  bool last_look(const Fork* under) noexcept {
    const auto any_victim = [&](auto&& test) {
      return std::ranges::any_of(self().node().nearest, [&](const auto* node) {
        return std::ranges::any_of(node->workers(), [&](Searcher* victim) {
          return victim != this && victim->works_under(under) && test(victim->self());
        });
      });
    };
    bool needs_heavy_fence = false;
    any_victim([&](Self& victim) {
      // A worker that is confined elsewhere arms its flag again when it leaves that job.
      if (may_steal_from(victim)) needs_heavy_fence |= victim.demand.request();
      return false;
    });
    if (needs_heavy_fence) Sync::heavy_fence();  // Pairs with `Demand::raised`.

    const bool can_steal = any_victim([&](const Self& victim) {
      const bool has_work =
          !victim.forks.empty() || (under == nullptr && !victim.runnables.empty());
      return has_work && may_steal_from(victim);
    });
    return can_steal || (under == nullptr && (self().is_retiring() || may_take_shared()));
  }

  // Read by thieves.
  alignas(cache_line) typename Sync::template Atomic<bool> confined_{false};
  Ancestry ancestry_;

  alignas(cache_line) Ancestors
      stolen_under_{};  // The ancestry that goes with the fork just stolen.
};

}  // namespace bulkhead::detail
