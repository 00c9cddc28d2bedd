// The scheduler's protocols: the deque alone, and then workers that take the shipped steps.

#include <array>

#include "tests/model/expect.hpp"
#include "tests/model/workers.hpp"

namespace model {
namespace {

constexpr auto always = [] { return true; };

/// An owner pushes, changes and pops items while two thieves steal. It answers them only at times.
class Stealing final : public Scenario {
 public:
  explicit Stealing(bool opens_all = false) : opens_all_(opens_all) {}

 private:
  struct Item {
    Plain data;
    int takers = 0;
  };

  void run(unsigned thread) override {
    if (thread == 0) return own();
    for (int attempt = 0; attempt < 4; ++attempt) {
      Sync::weak_point();
      if (deque_.is_closed()) deque_.insist([](bool, auto&&) { Sync::weak_point(); });
      if (Item* item = deque_.steal(always)) take(*item);
    }
  }

  void own() {
    // The first item moves `top` on, so the ring has wrapped around by the time it is full.
    push();
    pop();
    fill_and_empty(7);
    deque_.shrink(2);
    fill_and_empty(items_.size());
  }

  void fill_and_empty(std::size_t until) {
    while (pushed_ < until) {
      const unsigned step = choose(12);
      if (step == 0) deque_.mark_reluctant();
      if (step == 1) deque_.open_next(1);
      if (step == 2) deque_.open(choose(2) == 0);
      if (step == 3) deque_.reopen();
      Item& item = push();
      if (opens_all_) deque_.open(true);
      const bool must_pop = choose(3) == 0 && !deque_.try_change_newest([&] { item.data.set(1); });
      if (must_pop || choose(4) == 0) pop();
    }
    while (pop()) {
    }
  }

  Item& push() {
    Item& item = items_[pushed_++];
    item.data.set(1);
    deque_.push(&item);
    return item;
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

  bool opens_all_;
  TinyDeque<Item> deque_;
  std::array<Item, 10> items_;
  std::size_t pushed_ = 0;
};

TEST_CASE("deque: each item is taken once, through growth, wrap-around and shrinking") {
  expect<Stealing>(Finding::none);
  expect<Stealing>(Finding::none, {.executions = 5000}, true);
  expect<Stealing>(Finding::none, {.has_heavy_fence = false, .executions = 5000});
}

TEST_CASE("deque: a weakened ordering is caught") {
  expect_caught<Stealing>({"::push(", Operation::store});
  expect_caught<Stealing>({"::make_room(", Operation::store});
  expect_caught<Stealing>({"::steal(", Operation::load});
  expect_caught<Stealing>({"::shrink(", Operation::load});
  expect_caught<Stealing>({"::pop_open(", Operation::store}, true);
  expect_caught<Stealing>({"::pop_open(", Operation::load}, true);
  expect_caught<Stealing>({"::insist(", Operation::fence});
  expect_caught<Stealing>({"::is_open(", Operation::load});
}

/// Worker 1 steals a fork of worker 0, forks under it, and goes on to another job while worker 0
/// tries to steal back. Worker 2 takes whatever it can.
class StealingBack final : public Pool {
 public:
  explicit StealingBack(Omit omit = Omit::nothing) : Pool(omit) {}

 private:
  void run(unsigned thread) override {
    Worker& self = workers_[thread];
    if (thread == 0) {
      return self.join(root_, [&] {
        offered_.set();
        started_.wait();
      });
    }
    if (thread == 1) {
      offered_.wait();
      require(self.steal_and_run(workers_[0]), "a lone thief gets the fork");
      return self.join(stranger_, Sync::weak_point);
    }
    started_.wait();
    for (int attempt = 0; attempt < 2; ++attempt) {
      Sync::weak_point();
      self.steal_and_run(workers_[choose(2)]);
    }
  }

  void body(Worker& self, Fork& fork) override {
    if (&fork == &root_) {
      started_.set();
      if (choose(2) == 0) self.join(child_, Sync::weak_point);
    } else if (&fork == &child_) {
      self.join(grandchild_, Sync::weak_point);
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
  expect<StealingBack>(Finding::data_race, {.weaken = {"ForkLatch", Operation::load}});
}

/// Worker 1 steals a fork of worker 0 and pushes two under it. It cannot go on until the second
/// has run, which only the joiner can bring about.
class SleepingJoiner final : public Pool {
 public:
  explicit SleepingJoiner(Omit omit = Omit::nothing) : Pool(omit) {}

 private:
  void run(unsigned thread) override {
    if (thread == 0) {
      workers_[0].join(root_, [&] {
        offered_.set();
        started_.wait();
      });
    } else if (thread == 1) {
      offered_.wait();
      require(workers_[1].steal_and_run(workers_[0]), "a lone thief gets the fork");
    }
  }

  void body(Worker& self, Fork& fork) override {
    if (&fork == &needed_) needed_ran_.set();
    if (&fork != &root_) return;
    started_.set();
    self.join(first_, [] {});  // Quiets the demand, unless the joiner raises it again.
    Sync::weak_point();
    self.join(needed_, [&] { needed_ran_.wait(); });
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

/// Worker 1 steals a fork of worker 0, and steps out of it for good. Either the joiner must take it
/// up, or else, while the joiner cannot, an idle worker.
class SteppingOut final : public Pool {
 public:
  explicit SteppingOut(bool is_joiner_free, Omit omit = Omit::nothing)
      : Pool(omit), is_joiner_free_(is_joiner_free) {
    root_.steps_out_to = &entry_;
  }

 private:
  void run(unsigned thread) override {
    Worker& self = workers_[thread];
    if (thread == 0) {
      self.join(root_, [&] {
        offered_.set();
        (is_joiner_free_ ? started_ : resumed_).wait();
      });
    } else if (thread == 1) {
      offered_.wait();
      require(self.steal_and_run(workers_[0]), "a lone thief gets the fork");
    } else if (!is_joiner_free_) {
      started_.wait();
      self.run_stolen(*self.search().fork);
    }
  }

  void body(Worker& /*self*/, Fork& fork) override { (fork.runs == 0 ? started_ : resumed_).set(); }

  bool is_joiner_free_;
  Fork root_{nullptr};
  SetAside entry_;
  Event offered_;
  Event started_;
  Event resumed_;
};

TEST_CASE("set aside: neither its joiner nor an idle worker sleeps through a fork") {
  for (const bool is_joiner_free : {true, false}) {
    expect<SteppingOut>(Finding::none, {.executions = 5000}, is_joiner_free);
  }
  expect<SteppingOut>(Finding::deadlock, {}, true, Omit::rousing);
  expect<SteppingOut>(Finding::deadlock, {.weaken = {"::add(", Operation::fence}}, true);
}

enum class Source : unsigned char { deque, inject_queue, run_queue, lender };

/// A busy worker offers two items. Each of two idle workers must get one, which keeps it for good.
class Waking final : public Pool {
 public:
  explicit Waking(Omit omit = Omit::nothing, Source source = Source::deque, Shape shape = {})
      : Pool(omit, shape), source_(source) {}

 private:
  void run(unsigned thread) override {
    Worker& self = workers_[thread];
    if (thread != 0) return require(bool(self.search()), "a search ends with work");
    if (source_ == Source::lender && self.lend_to(workers_[1], items_)) return;
    for (Work& item : items_) {
      Sync::weak_point();
      if (source_ == Source::deque) self.offer(item);
      if (source_ == Source::inject_queue || source_ == Source::lender) self.schedule(item);
      if (source_ == Source::run_queue) self.keep(item);
    }
  }

  Source source_;
  std::array<Work, 2> items_{};
};

TEST_CASE("sleep: no worker sleeps while work is on offer") {
  expect<Waking>(Finding::none);
  expect<Waking>(Finding::none, {.has_heavy_fence = false});
  for (const Source source :
       {Source::deque, Source::inject_queue, Source::run_queue, Source::lender}) {
    for (const Shape shape : {Shape{}, Shape{.is_held_up = true}, Shape{.has_far_node = true}}) {
      expect<Waking>(Finding::none, {.executions = 5000}, Omit::nothing, source, shape);
    }
  }
}

TEST_CASE("sleep: a removed look is caught") {
  expect<Waking>(Finding::deadlock, {}, Omit::last_look);
  expect<Waking>(Finding::deadlock, {}, Omit::last_look, Source::run_queue);
  expect<Waking>(Finding::deadlock, {}, Omit::passing_on);
  expect<Waking>(Finding::deadlock, {}, Omit::passing_on, Source::inject_queue);
  expect<Waking>(Finding::deadlock, {}, Omit::lenders_duty, Source::lender);
}

TEST_CASE("sleep: each removed fence is caught") {
  for (const char* function :
       {"::answer(", "::sleep_unless(", "::last_look(", "::pass_search_on("}) {
    CAPTURE(std::string_view(function));
    expect<Waking>(Finding::deadlock, {.weaken = {function, Operation::fence}});
  }
}

/// Worker 0 offers an item of a job that must stay on its node, takes it back, and then offers one
/// that may leave. Worker 2, on another node, must get the second and not the first.
class Confining final : public Pool {
 public:
  explicit Confining(Omit omit = Omit::nothing) : Pool(omit, {.has_far_node = true}) {}

 private:
  void run(unsigned thread) override {
    Worker& self = workers_[thread];
    if (thread == 2) require(self.search().runnable == &free_, "strict work stays on its node");
    if (thread != 0) return;
    self.confine(true);
    self.offer(strict_);
    Sync::weak_point();
    require(self.runnables.pop(), "strict work stays on its node");
    self.confine(false);
    self.offer(free_);
  }

  Work strict_;
  Work free_;
};

TEST_CASE("sleep: a worker on another node is woken for the first work that it may take") {
  expect<Confining>(Finding::none, {.executions = 10'000});
  expect<Confining>(Finding::broken_rule, {}, Omit::second_look);
}

}  // namespace
}  // namespace model
