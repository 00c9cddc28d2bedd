// The scheduler's protocols. The scenarios call them as runtime/scheduler/search.cpp does.

#include <array>
#include <bit>

#include "bulkhead/detail/scheduler/demand.hpp"
#include "bulkhead/detail/scheduler/fork_latch.hpp"
#include "bulkhead/detail/scheduler/steal_deque.hpp"
#include "runtime/scheduler/idle_group.hpp"
#include "runtime/scheduler/steal_ancestry.hpp"
#include "tests/model/expect.hpp"

namespace model {
namespace {

namespace bh = bulkhead::detail;

/// Two slots at first, so that a few items make it wrap around and grow.
template <class T>
using Deque = bh::StealDeque<T, Sync, 2>;

constexpr auto always = [] { return true; };

/// A step that a scenario leaves out, to show that the search notices.
enum class Omit : unsigned char { nothing, second_look, last_look, rousing, passing_on };

/// An owner pushes and pops while two thieves steal.
class Stealing final : public Scenario {
  struct Item {
    Plain data;
    int takers = 0;
  };

  void run(unsigned thread) override {
    if (thread == 0) return own();
    for (int attempt = 0; attempt < 3; ++attempt) {
      Sync::weak_point();
      if (Item* item = deque_.steal(always)) take(*item);
    }
  }

  void own() {
    // The first item moves `top` on, so the ring has wrapped around by the time it is full.
    push();
    pop();
    while (pushed_ < items_.size()) {
      push();
      if (choose(4) == 0) pop();
    }
    while (pop()) {
    }
  }

  void push() {
    Item& item = items_[pushed_++];
    item.data.set(1);
    deque_.push(&item);
  }

  bool pop() {
    Item* newest = deque_.peek();
    if (!deque_.pop()) return false;
    require(newest != nullptr, "pop takes what peek showed");
    take(*newest);
    return true;
  }

  static void take(Item& item) {
    require(++item.takers == 1, "no item is taken twice");
    require(item.data.get() == 1, "the taker sees the item's data");
  }

  void finish() override {
    for (const Item& item : items_) require(item.takers == 1, "no item is lost");
  }

  Deque<Item> deque_;
  std::array<Item, 7> items_;
  std::size_t pushed_ = 0;
};

TEST_CASE("deque: each item is taken once, through growth and wrap-around") {
  expect<Stealing>(Finding::none);
}

TEST_CASE("deque: a weakened ordering is caught") {
  expect<Stealing>(Finding::broken_rule, {.weaken = {"::push(", Operation::store}});
  expect<Stealing>(Finding::data_race, {.weaken = {"::make_room(", Operation::store}});
  expect<Stealing>(Finding::data_race, {.weaken = {"::steal(", Operation::load}});
  expect<Stealing>(Finding::broken_rule, {.weaken = {"::pop(", Operation::store}});
  expect<Stealing>(Finding::broken_rule, {.weaken = {"::pop(", Operation::load}});
}

/// Three workers that fork, steal and join.
class Joining : public Scenario {
 protected:
  struct Fork {
    explicit Fork(Fork* under) : parent(under) {}

    Fork* parent;
    bh::ForkLatch<Sync> latch;
    Plain result;
    Plain on_stack{1};
    int runs = 0;
  };
  using StealAncestry = bh::StealAncestry<Fork, Sync, 3>;

  struct Worker {
    Deque<Fork> forks;
    bh::Demand<Sync> demand;
    StealAncestry ancestry;
  };

  explicit Joining(Omit omit) : omit_(omit) {}

  /// The fork's own work.
  virtual void body(Worker& self, Fork& fork) = 0;

  template <class Left>
  void join(Worker& self, Fork& fork, Left left) {
    self.forks.push(&fork);
    if (self.demand.raised()) self.demand.answer([&] { return rouse_joiners(self); });
    left();
    if (self.forks.pop()) {
      execute(self, fork);
    } else {
      await_stolen(self, fork);
    }
    require(fork.result.get() == 1, "the joiner sees the fork's result");
    fork.on_stack.set(0);
  }

  /// With `under`, only a fork that descends from it.
  bool steal_and_run(Worker& self, Worker& victim, Fork* under) {
    if (under != nullptr && !victim.ancestry.contains(under)) return false;
    Sync::weak_point();
    StealAncestry::Copy ancestors{};
    Fork* fork = victim.forks.steal([&] {
      ancestors = victim.ancestry.copy(1);
      return under == nullptr || omit_ == Omit::second_look || victim.ancestry.contains(under);
    });
    if (fork == nullptr) return false;
    require(under == nullptr || descends(*fork, *under), "a joiner runs only its descendants");
    ancestors[0] = fork;

    const StealAncestry::Copy outer = self.ancestry.copy();
    self.ancestry.assign(ancestors);
    self.demand.arm();
    execute(self, *fork);
    self.ancestry.assign(outer);
    fork->latch.open();
    return true;
  }

  std::array<Worker, threads> workers_;

 private:
  static bool descends(const Fork& fork, const Fork& ancestor) {
    return fork.parent != nullptr && (fork.parent == &ancestor || descends(*fork.parent, ancestor));
  }

  void execute(Worker& self, Fork& fork) {
    require(++fork.runs == 1, "a fork runs once");
    body(self, fork);
    fork.result.set(1);
  }

  bool rouse_joiners(Worker& self) {
    return self.ancestry.any_of([&](Fork* ancestor) {
      require(ancestor->on_stack.get() == 1, "a ancestry holds only forks that still exist");
      if (omit_ != Omit::rousing) ancestor->latch.rouse();
      return false;
    });
  }

  void await_stolen(Worker& self, Fork& fork) {
    while (!fork.latch.is_open()) {
      bool stole = false;
      for (Worker& victim : workers_) {
        stole |= &victim != &self && steal_and_run(self, victim, &fork);
      }
      if (!stole) fork.latch.sleep_unless([&] { return last_look(self, fork); });
    }
    self.demand.arm();
  }

  bool last_look(Worker& self, Fork& fork) {
    auto works_under = [&](Worker& other) {
      return &other != &self && other.ancestry.contains(&fork);
    };
    bool needs_heavy_fence = false;
    for (Worker& other : workers_) {
      needs_heavy_fence |= works_under(other) && other.demand.request();
    }
    if (needs_heavy_fence) Sync::heavy_fence();
    for (Worker& other : workers_) {
      if (works_under(other) && !other.forks.empty()) return omit_ != Omit::last_look;
    }
    return false;
  }

  Omit omit_;
};

/// Worker 1 steals a fork of worker 0, forks under it, and goes on to another job while worker 0
/// tries to steal back. Worker 2 takes whatever it can.
class StealingBack final : public Joining {
 public:
  explicit StealingBack(Omit omit = Omit::nothing) : Joining(omit) {}

 private:
  void run(unsigned thread) override {
    Worker& self = workers_[thread];
    if (thread == 0) {
      return join(self, root_, [&] {
        offered_.set();
        started_.wait();
      });
    }
    if (thread == 1) {
      offered_.wait();
      require(steal_and_run(self, workers_[0], nullptr), "a lone thief gets the fork");
      return join(self, stranger_, Sync::weak_point);
    }
    started_.wait();
    for (int attempt = 0; attempt < 2; ++attempt) {
      Sync::weak_point();
      steal_and_run(self, workers_[choose(2)], nullptr);
    }
  }

  void body(Worker& self, Fork& fork) override {
    if (&fork == &root_) {
      started_.set();
      if (choose(2) == 0) join(self, child_, Sync::weak_point);
    } else if (&fork == &child_) {
      join(self, grandchild_, Sync::weak_point);
    }
  }

  Fork root_{nullptr};
  Fork child_{&root_};
  Fork grandchild_{&child_};
  Fork stranger_{nullptr};
  Event offered_;
  Event started_;
};

TEST_CASE("join: a joiner steals back only what was forked under its fork") {
  expect<StealingBack>(Finding::none);
}

TEST_CASE("join: a claim without a second look at the ancestry is caught") {
  expect<StealingBack>(Finding::broken_rule, {}, Omit::second_look);
}

TEST_CASE("join: a weakened latch is caught") {
  expect<StealingBack>(Finding::data_race, {.weaken = {"::open(", Operation::update}});
  expect<StealingBack>(Finding::data_race, {.weaken = {"::is_open(", Operation::load}});
}

/// Worker 1 steals a fork of worker 0 and pushes two under it. It cannot go on until the second
/// has run, which only the joiner can bring about.
class SleepingJoiner final : public Joining {
 public:
  explicit SleepingJoiner(Omit omit = Omit::nothing) : Joining(omit) {}

 private:
  void run(unsigned thread) override {
    if (thread == 0) {
      join(workers_[0], root_, [&] {
        offered_.set();
        started_.wait();
      });
    } else if (thread == 1) {
      offered_.wait();
      require(steal_and_run(workers_[1], workers_[0], nullptr), "a lone thief gets the fork");
    }
  }

  void body(Worker& self, Fork& fork) override {
    if (&fork == &needed_) needed_ran_.set();
    if (&fork != &root_) return;
    started_.set();
    join(self, first_, [] {});  // Quiets the demand, unless the joiner raises it again.
    Sync::weak_point();
    join(self, needed_, [&] { needed_ran_.wait(); });
  }

  Fork root_{nullptr};
  Fork first_{&root_};
  Fork needed_{&root_};
  Event offered_;
  Event started_;
  Event needed_ran_;
};

TEST_CASE("join: a joiner does not sleep through work under its fork") {
  expect<SleepingJoiner>(Finding::none);
  expect<SleepingJoiner>(Finding::none, {.has_heavy_fence = false});
}

TEST_CASE("join: a joiner that sleeps too soon, or is not roused, is caught") {
  expect<SleepingJoiner>(Finding::deadlock, {}, Omit::last_look);
  expect<SleepingJoiner>(Finding::deadlock, {}, Omit::rousing);
  expect<SleepingJoiner>(Finding::deadlock, {.weaken = {"::last_look(", Operation::fence}});
  expect<SleepingJoiner>(Finding::deadlock, {.weaken = {"::sleep_unless(", Operation::fence}});
}

/// A busy worker pushes two items. Each of two idle workers must get one, which keeps it for good.
class Waking final : public Scenario {
 public:
  explicit Waking(Omit omit = Omit::nothing, bool is_held_up = false)
      : omit_(omit), is_held_up_(is_held_up) {}

 private:
  void run(unsigned thread) override {
    if (thread != 0) return search(thread);
    for (int& item : items_) {
      Sync::weak_point();
      deque_.push(&item);
      if (demand_.raised()) demand_.answer([&] { return wake_a_sleeper(); });
    }
  }

  bool wake_a_sleeper() {
    if (!group_.has_sleepers()) return false;
    group_.ensure_searcher([](std::uint32_t sleepers) { return std::countr_zero(sleepers); },
                           [&](unsigned /*searcher*/) { return is_held_up_; });
    return true;
  }

  void search(unsigned member) {
    group_.begin_search(member);
    while (deque_.steal(always) == nullptr) {
      group_.sleep_unless(member, [&] { return last_look(); });
    }
    if (group_.end_search(member) && omit_ != Omit::passing_on) pass_search_on();
  }

  bool last_look() {
    if (demand_.request()) Sync::heavy_fence();
    return omit_ != Omit::last_look && !deque_.empty();
  }

  void pass_search_on() {
    Sync::fence();
    if (!deque_.empty()) wake_a_sleeper();
  }

  Omit omit_;
  bool is_held_up_;
  bh::IdleGroup<Sync> group_;
  bh::Demand<Sync> demand_;
  Deque<int> deque_;
  std::array<int, 2> items_{};
};

TEST_CASE("sleep: no worker sleeps while work is on offer") {
  expect<Waking>(Finding::none);
  expect<Waking>(Finding::none, {}, Omit::nothing, true);
  expect<Waking>(Finding::none, {.has_heavy_fence = false});
}

TEST_CASE("sleep: a removed look is caught") {
  expect<Waking>(Finding::deadlock, {}, Omit::last_look);
  expect<Waking>(Finding::deadlock, {}, Omit::passing_on);
}

TEST_CASE("sleep: each removed fence is caught") {
  for (const char* function :
       {"::answer(", "::sleep_unless(", "::last_look(", "::pass_search_on("}) {
    CAPTURE(std::string_view(function));
    expect<Waking>(Finding::deadlock, {.weaken = {function, Operation::fence}});
  }
}

}  // namespace
}  // namespace model
