// The counter behind room, permits, semaphores and counts of users, with caches of a unit or two.

#include <array>
#include <span>

#include "bulkhead/detail/base/permit_counter.hpp"
#include "bulkhead/detail/base/sharded_count.hpp"
#include "tests/model/expect.hpp"

namespace model {
namespace {

/// A fault in the part that a scenario supplies, to show that the search notices.
enum class Recall : bool { of_all, misses_a_cache };
Recall recall = Recall::of_all;

struct TinyCaches {
  static constexpr std::int64_t batch = 1;
  static constexpr std::int64_t ample = 2;
  static constexpr unsigned collisions = 0;
  using Mutex = model::Mutex;

  template <class T>
  struct Caches {
    T& own() { return all[thread_index()]; }
    std::span<T> in_use() { return std::span(all).subspan(recall == Recall::of_all ? 0 : 1); }

    std::array<T, Scenario::threads> all;
  };
};

/// Each thread takes units a few times, and gives them back.
class Taking final : public Scenario {
  using Counter = bulkhead::detail::PermitCounter<Sync, TinyCaches>;

 public:
  explicit Taking(int limit, Recall how = Recall::of_all) : limit_(limit), counter_(limit) {
    recall = how;
  }

 private:
  void run(unsigned /*thread*/) override {
    for (int pass = 0; pass < 3; ++pass) {
      // The last pass may want them all, and then the counter alone hands on what they guard.
      const int units = pass == 2 && choose(2) == 0 ? limit_ : 1;
      if (!take(units)) continue;
      inside_ += units;
      require(inside_ <= limit_, "the limit holds");
      units == limit_ ? guarded_.set(pass) : void(guarded_.get());
      Sync::weak_point();
      inside_ -= units;
      if (!counter_.try_give_back(units)) Counter::Exact(counter_).free += units;
      given_back_ += units;
    }
  }

  bool take(int units) {
    const int given_back_before = given_back_;
    asked_for_ += units;
    if (counter_.try_take(units)) return true;
    const Counter::Exact exact(counter_);
    if (exact.free >= units) {
      exact.free -= units;
      return true;
    }
    require(asked_for_ - given_back_before > limit_, "a refusal means that too few were free");
    asked_for_ -= units;
    return false;
  }

  void finish() override { require(counter_.free() == limit_, "no unit is lost"); }

  int limit_;
  Counter counter_;
  Plain guarded_;
  int inside_ = 0;
  int asked_for_ = 0;
  int given_back_ = 0;
};

TEST_CASE("permits: the bound is exact, wherever the free units are") {
  for (const int limit : {1, 3, 5}) expect<Taking>(Finding::none, {}, limit);
}

TEST_CASE("permits: a weakened ordering, or a cache that is not recalled, is caught") {
  expect<Taking>(Finding::data_race, {.weaken = {"::raise(", Operation::update}}, 1);
  expect<Taking>(Finding::data_race, {.weaken = {"::lower(", Operation::update}}, 1);
  expect<Taking>(Finding::data_race, {.weaken = {"::hold(", Operation::update}}, 5);
  expect<Taking>(Finding::broken_rule, {}, 5, Recall::misses_a_cache);
}

/// The owner leaves while the others come and go. Each user writes, and the last reads it all.
class Using final : public Scenario {
  void run(unsigned thread) override {
    if (thread == 0) {
      written_[thread].set(1);
      return note_leave(count_.leave_as_owner());
    }
    for (int pass = 0; pass < 2 && count_.try_join(); ++pass) {
      require(lasts_ == 0, "nobody joins after the last has left");
      count_.join();
      require(!count_.leave(), "a user that is still in keeps the count up");
      written_[thread].set(pass);
      note_leave(count_.leave());
    }
  }

  void note_leave(bool is_last) {
    if (!is_last) return;
    ++lasts_;
    for (const Plain& one : written_) one.get();
  }

  void finish() override { require(lasts_ == 1, "exactly one is the last"); }

  bulkhead::detail::ShardedCount<Sync, TinyCaches> count_;
  std::array<Plain, threads> written_;
  int lasts_ = 0;
};

TEST_CASE("sharded count: one user is the last, and sees what all wrote") {
  recall = Recall::of_all;
  expect<Using>(Finding::none, {});
}

TEST_CASE("sharded count: a weakened ordering is caught") {
  recall = Recall::of_all;
  expect<Using>(Finding::data_race, {.weaken = {"::is_last_out(", Operation::update}});
}

}  // namespace
}  // namespace model
