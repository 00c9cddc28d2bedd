// Admission, and how a future gets its outcome.

#include "bulkhead/detail/base/completion_slot.hpp"
#include "runtime/pools/permit_counter.hpp"
#include "tests/model/expect.hpp"

namespace model {
namespace {

namespace bh = bulkhead::detail;

/// A step that a scenario leaves out, to show that the search notices.
enum class Without : unsigned char { nothing, wake_up, claim, detach };

/// Each thread passes twice through a gate, and sleeps whenever it is refused.
class Admission final : public Scenario {
 public:
  explicit Admission(int limit, Without omit = Without::nothing) : limit_(limit), omit_(omit) {
    gate_.set_limit(limit);
  }

 private:
  void run(unsigned /*thread*/) override {
    for (int pass = 0; pass < 2; ++pass) {
      for (std::uint32_t rings = bell_.load(bh::acquire); !try_enter();) {
        Sync::wait(bell_, rings);
        rings = bell_.load(bh::acquire);
      }
      require(++inside_ <= limit_, "the limit holds");
      require(gate_.inside() <= limit_, "the gauge is never too high");
      if (limit_ == 1) place_.set(pass);
      --inside_;
      const bool was_full = gate_.leave_was_full();
      ++visits_ended_;
      if (was_full && omit_ != Without::wake_up) {
        bell_.fetch_add(1, bh::release);
        Sync::wake(bell_);
      }
    }
  }

  bool try_enter() {
    const int ended_before = visits_ended_;
    ++visits_begun_;
    if (gate_.try_enter()) return true;
    --visits_begun_;
    require(visits_begun_ - ended_before >= limit_, "a refusal means that the gate was full");
    return false;
  }

  void finish() override { require(gate_.inside() == 0, "all have left"); }

  int limit_;
  Without omit_;
  bh::PermitCounter<Sync> gate_;
  Sync::Word bell_{0};
  Plain place_;  // With a limit of one, the gate alone hands it on.
  int inside_ = 0;
  int visits_begun_ = 0;
  int visits_ended_ = 0;
};

TEST_CASE("gate: the bound is exact, and nobody waits for a place that is free") {
  expect<Admission>(Finding::none, {}, 1);
  expect<Admission>(Finding::none, {}, 2);
}

TEST_CASE("gate: a weakened ordering or a removed wake-up is caught") {
  expect<Admission>(Finding::data_race, {.weaken = {"::leave_was_full(", Operation::update}}, 1);
  expect<Admission>(Finding::deadlock, {.weaken = {"::try_enter(", Operation::load}}, 2);
  expect<Admission>(Finding::deadlock, {.weaken = {"::leave_was_full(", Operation::load}}, 2);
  expect<Admission>(Finding::deadlock, {}, 2, Without::wake_up);
}

/// The shared part of a future.
class Future : public Scenario {
 protected:
  struct Waiter {
    Plain frame;
  };
  using Slot = bh::CompletionSlot<Waiter, Sync>;

  void publish(int outcome) {
    ++outcomes_;
    outcome_.set(outcome);
    if (Waiter* waiter = slot_.publish()) resume(*waiter, true);
  }

  /// False if the outcome was in already.
  bool suspend() {
    waiter_.frame.set(1);
    const Slot::Attach result = slot_.attach(waiter_);
    require(result != Slot::Attach::taken, "the only waiter is not turned away");
    if (result == Slot::Attach::already_done) resume(waiter_, true);
    return result == Slot::Attach::attached;
  }

  void resume(Waiter& waiter, bool with_outcome) {
    require(++resumptions_ == 1, "the waiter goes on once");
    require(waiter.frame.get() == 1, "the waiter's frame is seen");
    if (with_outcome) require(outcome_.get() != 0, "the outcome is seen");
  }

  void finish() override {
    require(outcomes_ == 1, "there is one outcome");
    require(resumptions_ == 1, "the waiter goes on");
  }

  Slot slot_;
  Waiter waiter_;
  Plain outcome_;

 private:
  int outcomes_ = 0;
  int resumptions_ = 0;
};

/// A job ends while one thread begins to wait for it and another polls.
class Completing final : public Future {
  void run(unsigned thread) override {
    if (thread == 0) {
      if (slot_.claim()) publish(1);
    } else if (thread == 1) {
      suspend();
    } else if (slot_.is_done()) {
      require(outcome_.get() == 1, "a ready future has its outcome");
    }
  }
};

constexpr Search all = Search::exhaustive;

TEST_CASE("future: the waiter goes on once, and sees the outcome") {
  expect<Completing>(Finding::none, {all});
}

TEST_CASE("future: a weakened ordering is caught") {
  expect<Completing>(Finding::data_race, {all, {"::publish(", Operation::update}});
  expect<Completing>(Finding::data_race, {all, {"::attach(", Operation::update}});
  expect<Completing>(Finding::data_race, {all, {"::is_done(", Operation::load}});
}

/// A job ends while it is cancelled, and while its waiter is stopped.
class Cancelling final : public Future {
 public:
  explicit Cancelling(Without omit = Without::nothing) : omit_(omit) {}

 private:
  void run(unsigned thread) override {
    if (thread == 0) {
      if (slot_.claim()) publish(1);
    } else if (thread == 1) {
      if (!slot_.is_done() && (omit_ == Without::claim || slot_.claim())) publish(2);
    } else if (suspend() && (omit_ == Without::detach ? !slot_.is_done() : slot_.detach(waiter_))) {
      resume(waiter_, false);
    }
  }

  Without omit_;
};

TEST_CASE("cancel: against completion there is one outcome, and the waiter goes on once") {
  expect<Cancelling>(Finding::none, {all});
}

TEST_CASE("cancel: a look in place of a claim or a detach is caught") {
  expect<Cancelling>(Finding::data_race, {all}, Without::claim);
  expect<Cancelling>(Finding::broken_rule, {all}, Without::detach);
}

}  // namespace
}  // namespace model
