#pragma once

#include <algorithm>
#include <cstddef>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"
#include "runtime/scheduler/announce.hpp"
#include "runtime/scheduler/run_queues.hpp"
#include "runtime/scheduler/steal_ancestry.hpp"

namespace bulkhead::detail {

/// The order of a worker's steps in stealing, leapfrogging, sleep and wake. It is a base of
/// `Worker`, and of the workers of the model checker, which therefore runs this very code. The
/// invariants are those of `IdleGroup`, `Demand`, `ForkLatch`, `StealAncestry` and `SetAsideList`.
///
/// `Self` has the deques `forks` and `runnables`, `run_queues`, a `demand`, and the functions that
/// worker.hpp lists for this class. Those choose where to look and for how long, and keep the
/// records.
template <class Self, class Fork, class Latch, class Runnable, class Sync, std::size_t Depth>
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
    bool has_slept = false;
    Found found;
    while (!found && !self().is_retiring()) {
      auto spin = self().begin_spin(spins && !has_lender(), group.searcher_count() == 1);
      do {
        found = self().look_everywhere();
      } while (!found && !self().is_retiring() && (spin.again() || self().is_about_to_steal()));
      if (found) break;
      self().while_idle([&] {
        group.sleep_unless(self().member(), [&] {
          const bool has_work = last_look(nullptr);
          if (!has_work) self().count_sleep();
          has_slept = !has_work;
          return has_work;
        });
      });
      spins = true;
    }
    const bool is_last = group.end_search(self().member());
    if (has_lender()) return found;
    if (has_slept && found.fork != nullptr && !found.strict) {
      // Forks come in bursts. To look for more first would take as long as the wake-up.
      wake_for_burst();
    } else if (is_last || has_slept) {
      pass_search_on(has_slept);
    }
    return found;
  }

  /// For the last searcher when it stops, and a worker that leaves: producers may have relied on
  /// it. One that `was_woken` and sees more work is in a burst, so it wakes two.
  void pass_search_on(bool was_woken = false) noexcept {
    Sync::fence();  // Pairs with the producer's, as in `IdleGroup::sleep_unless`.
    if (!has_sleepers_for(self().node(), false)) return;
    const std::size_t group = self().group_index();
    for (auto* node : self().node().nearest) {
      for (const bool strict : {true, false}) {
        const auto has_offers = [&](const Searcher& other) {
          return !other.holds_nothing() && other.confined_.load(relaxed) == strict;
        };
        const bool has_work = self().has_shared(*node, strict) ||
                              any_busy_worker(*node, group, every_group, 0, has_offers) ||
                              (!strict && has_kept(*node)) ||
                              node->set_aside.has([&](auto& one) { return one.strict == strict; });
        if (!has_work || !announce_work(*node, strict, group) || strict) continue;
        if (was_woken) wake_another(*node, group);
        return;  // A searcher that is called for work that anyone may take inherits the duty.
      }
    }
  }

  /// For a thread on this worker's CPU: if the worker is idle, lets it run what `publish` puts in
  /// an inlet while the caller is in `yield`. No other worker is woken for that work meanwhile.
  ///
  /// Invariant: a worker with a lender does not pass its search on, and the lender does so for it.
  /// The worker stops searching and then reads `has_lender_`; the lender clears that and then reads
  /// the group. All four are sequentially consistent, so one of the two has the duty.
  bool borrow_cpu(auto&& publish, auto&& yield) noexcept {
    auto& group = self().group();
    if (group.is_busy(self().member()) || has_lender_.exchange(true, seq_cst)) return false;
    publish();
    group.wake(self().member());
    // The kernel may come back without having run the worker.
    for (int tries = 0; tries < 4 && group.is_searching(self().member()); ++tries) yield();
    has_lender_.store(false, seq_cst);
    // A sleeper has taken its last look.
    if (!group.is_asleep(self().member()))
      announce_work(self().node(), false, self().group_index());
    return true;
  }

  /// Whether an inlet holds work for this worker.
  bool may_take_shared() const noexcept {
    return may_take([this](auto& node, bool strict) { return self().has_shared(node, strict); });
  }

  /// Puts work that is not strict in the worker's own run queue, where others may steal it. False
  /// if that is full. The worker must not be confined, since sleepers on other nodes then ignore
  /// it.
  bool try_keep(WorkKind kind, Runnable& runnable, std::memory_order order = release) noexcept {
    BULKHEAD_ASSERT(!confined_.load(relaxed));
    if (!self().run_queues.try_push(kind, runnable, order)) return false;
    if (self().demand.raised()) wake_for_push();
    return true;
  }

  /// Moves half of what waits in the run queues of `victim` to this worker's. A searcher passes
  /// that on as it stops; any other worker must call `pass_search_on`.
  bool steal_waiting(Self& victim) noexcept {
    bool has_stolen = false;
    for (unsigned kind = 0; kind <= static_cast<unsigned>(self().last_takeable_kind()); ++kind) {
      has_stolen |= self().run_queues.steal_half(static_cast<WorkKind>(kind), victim.run_queues);
    }
    if (has_stolen) self().count_steal(victim);
    return has_stolen;
  }

  /// With `under`, only a fork that descends from one of that latch's. Pass a fork to `run_stolen`
  /// before the next steal.
  Found steal_from(Self& other, const Latch* under) noexcept {
    const Searcher& victim = other;
    BULKHEAD_ASSERT(&victim != this);
    Found found;
    const auto allowed = [&] {
      found.strict = victim.confined_.load(acquire);  // Pairs with `confine`.
      return !found.strict || &other.node() == &self().node();
    };
    if (victim.works_under(under) && self().may_look_at_forks(other)) {
      Sync::weak_point();
      found.fork = steal(other, other.forks, [&] {
        self().let_ripen(other);
        stolen_under_ = victim.ancestry_.copy();
        // Again, since only what is read between the look and the claim is true of the item.
        return allowed() && victim.works_under(under);
      });
    }
    if (!found && under == nullptr) found.runnable = steal(other, other.runnables, allowed);
    if (found) self().count_steal(other);
    return found;
  }

  /// As `steal_from`, for the forks that were set aside on `node`.
  Found take_set_aside(auto& node, const Latch* under) noexcept {
    const auto* entry = node.set_aside.take([&](auto& one) { return may_resume(one, under); });
    if (entry == nullptr) return {};
    stolen_under_ = entry->ancestors;
    return {.fork = entry->fork, .strict = entry->strict};
  }

  /// Fills in the entry for a fork of the work that this worker is running.
  void describe_set_aside(auto& entry, Fork& fork) const noexcept {
    entry.fork = &fork;
    entry.node = &self().node();
    entry.strict = confined_.load(relaxed);
    entry.ancestors = ancestry_.copy();
    Ancestry::put_first(entry.ancestors, fork.origin().latch);
  }

  /// Tells thieves whether the work that this worker is about to run must stay on its node.
  void confine(bool strict) noexcept {
    BULKHEAD_ASSERT(holds_nothing());
    confined_.store(strict, release);  // As `StealAncestry::assign`.
    self().demand.arm();               // Sleepers on other nodes may matter again.
  }

  /// The fork may be gone on return.
  void run_stolen(Fork& fork) noexcept {
    Latch& latch = *fork.origin().latch;
    // A `scope` may wait above older forks. Its ancestry is true of both, so it keeps that.
    const bool adopts_ancestry = self().forks.empty();
    const Ancestors outer = ancestry_.copy();
    if (adopts_ancestry) {
      Ancestry::put_first(stolen_under_, &latch);
      ancestry_.assign(stolen_under_);
    }
    self().demand.arm();  // A joiner of these ancestors may be asleep already.
    const bool is_last = self().run_fork(fork);
    if (adopts_ancestry) {
      BULKHEAD_ASSERT(self().forks.empty());
      ancestry_.assign(outer);
    }
    if (is_last) latch.open();
  }

  /// Returns once `latch` is open. Meanwhile runs only work forked under it.
  void leapfrog(Latch& latch) noexcept {
    while (Fork* descendant = search_under(latch)) run_stolen(*descendant);
    // Joiners of outer forks may have gone to sleep while the ancestry was another.
    self().demand.arm();
  }

  /// After a push that found the demand raised: opens the deques to thieves that asked, and wakes
  /// the joiners and a sleeper who could use the work.
  [[gnu::noinline]] void wake_for_push() noexcept {
    self().demand.answer([this] {
      const bool strict = confined_.load(relaxed);
      const bool has_sleepers = has_sleepers_for(self().node(), strict);
      self().forks.open(has_sleepers);
      self().runnables.open(has_sleepers);
      ancestry_.any_of([](Latch* ancestor) {
        ancestor->rouse();
        return false;
      });
      if (has_sleepers) announce_work(self().node(), strict, self().group_index());
      return has_sleepers;
    });
  }

 private:
  friend Self;
  Searcher() = default;

  using Ancestry = StealAncestry<Latch, Sync, Depth>;
  using Ancestors = typename Ancestry::Copy;

  Self& self() noexcept { return static_cast<Self&>(*this); }
  const Self& self() const noexcept { return static_cast<const Self&>(*this); }

  bool has_lender() const noexcept { return has_lender_.load(seq_cst); }
  bool holds_nothing() const noexcept { return self().forks.empty() && self().runnables.empty(); }

  /// Does not take a closed deque for an answer, so no work stays hidden in one.
  auto* steal(Self& victim, auto& deque, auto&& allowed) noexcept {
    if (deque.is_closed() && may_steal_from(victim)) [[unlikely]] {
      deque.insist([&](bool is_first, auto&& is_answered) {
        victim.demand.request();
        self().await_answer(is_first, is_answered);
      });
    }
    return deque.steal(allowed);
  }

  bool may_resume(const auto& entry, const Latch* under) const noexcept {
    return (!entry.strict || entry.node == &self().node()) &&
           (under == nullptr || std::ranges::count(entry.ancestors, under) != 0);
  }

  /// Passes the search on without a look. Work that is strict to another node has that node's own
  /// searchers.
  void wake_for_burst() noexcept {
    if (announce_work(self().node(), false, self().group_index())) {
      wake_another(self().node(), self().group_index());
    }
  }

  /// Whether work waits in a run queue on `node`. That of an idle worker may hold jobs for which
  /// there was no permit.
  bool has_kept(const auto& node) const noexcept {
    return std::ranges::any_of(
        node.workers(), [&](const Self* worker) { return self().look_at(*worker).length != 0; });
  }

  /// What waits on another node is left to that node's workers for as long as one of them is idle.
  bool may_take(auto&& has_work) const noexcept {
    return std::ranges::any_of(self().node().nearest, [&](auto* node) {
      const bool own = node == &self().node();
      return ((own || node->is_deserted()) && has_work(*node, true)) ||
             ((own || !node->has_idle()) && has_work(*node, false));
    });
  }

  /// All work is under null.
  bool works_under(const Latch* latch) const noexcept {
    return latch == nullptr || ancestry_.contains(latch);
  }

  bool may_steal_from(const Searcher& victim) const noexcept {
    // Pairs with `confine`.
    return &victim.self().node() == &self().node() || !victim.confined_.load(acquire);
  }

  /// Null once `awaited` is open.
  Fork* search_under(Latch& awaited) noexcept {
    for (auto spin = self().begin_spin(true, true); !awaited.is_open();) {
      if (Fork* descendant = self().look_under(awaited)) return descendant;
      if (spin.again()) continue;
      self().while_joining([&] { awaited.sleep_unless([&] { return last_look(&awaited); }); });
      spin = self().begin_spin(true, true);
    }
    return nullptr;
  }

  /// Whether there is work that this worker may run. Its intent to sleep must be visible already.
  bool last_look(const Latch* under) noexcept {
    const auto any_victim = [&](auto&& test) {
      return std::ranges::any_of(self().node().nearest, [&](const auto* node) {
        return std::ranges::any_of(node->workers(), [&](Searcher* victim) {
          return victim != this && victim->works_under(under) && test(victim->self());
        });
      });
    };
    const auto has_work = [&](const Self& victim) {
      return (!victim.forks.empty() || (under == nullptr && !victim.runnables.empty())) &&
             may_steal_from(victim);
    };
    bool needs_heavy_fence = false;
    bool can_steal = any_victim([&](Self& victim) {
      if (has_work(victim)) return true;  // Which spares it the heavy fence.
      // A worker that is confined elsewhere arms its flag again when it leaves that job.
      if (may_steal_from(victim)) needs_heavy_fence |= victim.demand.request();
      return false;
    });
    if (!can_steal && needs_heavy_fence) Sync::heavy_fence();  // Pairs with `Demand::raised`.
    can_steal = can_steal || any_victim(has_work);

    const auto has_set_aside = [&](auto* node) {
      return node->set_aside.has([&](auto& entry) { return may_resume(entry, under); });
    };
    if (can_steal || std::ranges::any_of(self().node().nearest, has_set_aside)) return true;
    if (under != nullptr) return false;
    return self().is_retiring() || may_take([this](auto& node, bool strict) {
             return self().has_shared(node, strict) || (!strict && has_kept(node));
           });
  }

  // Read by thieves.
  alignas(cache_line) typename Sync::template Atomic<bool> confined_{false};
  Ancestry ancestry_;

  // The ancestry under which the fork just stolen was made.
  alignas(cache_line) Ancestors stolen_under_{};
  typename Sync::template Atomic<bool> has_lender_{false};
};

}  // namespace bulkhead::detail
