// A job's transitions, how a future gets its outcome, and how work reaches a lingering thread.

#include "bulkhead/detail/base/completion_slot.hpp"
#include "bulkhead/detail/jobs/job_state.hpp"
#include "runtime/pools/lingering_threads.hpp"
#include "tests/model/expect.hpp"

namespace model {
namespace {

namespace bh = bulkhead::detail;

/// A step that a scenario leaves out, to show that the search notices.
enum class Without : unsigned char { nothing, claim, detach, second_look };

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

/// A job is submitted while it is stopped, and while a worker may take it.
class Submitting final : public Scenario {
 public:
  explicit Submitting(bool has_worker, Without omit = Without::nothing)
      : has_worker_(has_worker), omit_(omit) {}

 private:
  void run(unsigned thread) override {
    if (thread == 0) {
      work_.set(1);
      state_.enqueue();
      if (omit_ != Without::second_look && is_stopped_.load(bh::seq_cst)) withdraw();
    } else if (thread == 1) {
      is_stopped_.store(true, bh::seq_cst);
      withdraw();
    } else if (has_worker_ && state_.try_claim()) {
      require(work_.get() == 1, "the worker sees the work");
      state_.begin();
      end();
    }
  }

  void withdraw() {
    if (state_.is(bh::Phase::queued) && (omit_ == Without::claim || state_.try_claim())) end();
  }

  void end() {
    require(++ends_ == 1, "the job has one owner");
    require(work_.get() == 1, "its owner sees the work");
    work_.set(0);
    if (omit_ != Without::claim) state_.end();
  }

  void finish() override { require(ends_ == 1, "a stopped job does not stay queued"); }

  bool has_worker_;
  Without omit_;
  bh::JobState<Sync> state_;
  Sync::Atomic<bool> is_stopped_{false};
  Plain work_;
  int ends_ = 0;
};

TEST_CASE("job: against a stop and a worker it has one owner, and is never left in the queue") {
  expect<Submitting>(Finding::none, {}, true);
  expect<Submitting>(Finding::none, {}, false);
}

TEST_CASE("job: a weakened transition, or a removed step, is caught") {
  expect<Submitting>(Finding::data_race, {.weaken = {"::try_claim(", Operation::update}}, true);
  expect<Submitting>(Finding::broken_rule, {.weaken = {"::phase(", Operation::load}}, false);
  expect<Submitting>(Finding::broken_rule, {}, false, Without::second_look);
  expect<Submitting>(Finding::broken_rule, {}, true, Without::claim);
}

/// A job finds that its work is an operation, while its deadline and its waiter's stop come.
class Releasing final : public Scenario {
  void run(unsigned thread) override {
    const bh::Release wanted = thread == 0 ? bh::Release::at_end : bh::Release::at_stop;
    if (state_.settle(wanted) == wanted) (thread == 0 ? has_begun_ : is_let_go_) = true;
  }

  void finish() override {
    require(has_begun_ != is_let_go_, "the operation begins, or else the waiter is let go");
  }

  bh::JobState<Sync> state_;
  bool has_begun_ = false;
  bool is_let_go_ = false;
};

TEST_CASE("job: no operation begins once its waiter has been let go") {
  expect<Releasing>(Finding::none, {all});
}

/// A thread lingers twice, and leaves when it pleases, while two others try to give it work.
class Lingering final : public Scenario {
  struct Piece {
    Plain data;
    int given = 0;
    int taken = 0;
  };
  using Threads = bh::LingeringThreads<Piece, Sync, 1>;

  void run(unsigned thread) override {
    for (unsigned round = 0; round < 2; ++round) {
      Sync::weak_point();
      thread == 0 ? linger() : give(pieces_[2 * (thread - 1) + round]);
    }
  }

  void linger() {
    Threads::Cell* offer = threads_.try_offer(0);
    require(offer != nullptr, "a cell is vacant once its thread has left");
    Sync::weak_point();
    if (Piece* piece = Threads::leave(*offer)) piece->taken += piece->data.get();
  }

  void give(Piece& piece) {
    Threads::Cell* cell = threads_.try_reserve(0);
    if (cell == nullptr) return;
    piece.data.set(1);
    piece.given = static_cast<int>(choose(2));
    Threads::give(*cell, piece.given != 0 ? &piece : nullptr);
  }

  void finish() override {
    for (const Piece& piece : pieces_) require(piece.taken == piece.given, "given work runs once");
  }

  Threads threads_{1};
  std::array<Piece, 4> pieces_;
};

TEST_CASE("lingering: work that is given to a thread runs there, once") {
  expect<Lingering>(Finding::none);
}

TEST_CASE("lingering: a weakened hand-over is caught") {
  expect<Lingering>(Finding::data_race, {.weaken = {"::give(", Operation::store}});
  expect<Lingering>(Finding::data_race, {.weaken = {"::leave(", Operation::load}});
}

}  // namespace
}  // namespace model
