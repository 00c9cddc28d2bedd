// A pool with default settings that is offered more than it can do, on a manual clock.

#include "tests/pools/rig.hpp"

namespace test {
namespace {

/// One thread serves jobs of length `cost`, while `arrivals` more come in during each.
class Overload {
 public:
  Overload(const Rig& rig, bh::Duration cost) : rig_(rig), cost_(cost) {}

  /// The share of the thread's time that went to jobs that ended in time.
  double offer(int arrivals, int turns) {
    arrivals_ = arrivals;
    turns_left_ = turns;
    served_ = in_time_ = 0;
    REQUIRE(post() == Status::ok);
    rig_.settled();
    return static_cast<double>(in_time_) / served_;
  }

 private:
  Status post() {
    return rig_.pool.post([this] { serve(); }, {.timeout = 50ms});
  }

  void serve() {
    const int arrivals = turns_left_-- > 0 ? arrivals_ : 0;
    for (int i = 0; i < arrivals; ++i) {
      static_cast<void>(post());
      rig_.clock->advance(cost_.chrono() / arrivals);
    }
    if (arrivals == 0) rig_.clock->advance(cost_);
    ++served_;
    in_time_ += bh::this_task::now() < bh::this_task::deadline() ? 1 : 0;
  }

  const Rig& rig_;
  bh::Duration cost_;
  int arrivals_ = 0;
  int turns_left_ = 0;
  int served_ = 0;
  int in_time_ = 0;
};

TEST_CASE("under lasting overload, threads go to jobs that can still end in time") {
  const Kind kind = each_kind();
  for (const auto cost : {1100us, 7000us, 30000us}) {
    const Rig rig(kind);
    CHECK(Overload(rig, cost).offer(10, 400) > 0.9);
  }
}

TEST_CASE("after an overload, a burst that fits its deadlines loses no job") {
  const Rig rig(each_kind());
  Overload overload(rig, 1100us);
  overload.offer(10, 200);
  const bh::Stats before = rig.pool.stats();
  CHECK(before.rejected != 0);
  CHECK(overload.offer(44, 1) == 1);
  CHECK(rig.pool.stats().ok == before.ok + 45);
}

TEST_CASE("jobs that are late through no wait make the pool shed nothing") {
  const Rig rig(each_kind());
  for (int i = 0; i < 100; ++i) Overload(rig, 60ms).offer(0, 0);
  CHECK(Overload(rig, 1100us).offer(44, 1) == 1);
  CHECK(rig.pool.stats().rejected == 0);
}

TEST_CASE("jobs that were late cost a job with ten seconds left nothing") {
  Rig rig(each_kind());
  // All of one type and one limit, so that only their times tell them apart.
  const auto take = [&](bh::Duration length) {
    return Action([&rig, length] { rig.clock->advance(length); });
  };
  {
    const Blocker blocker(rig.pool);
    REQUIRE(rig.pool.post(take(10s)) == Status::ok);
    for (int i = 1; i <= 20; ++i) {
      const auto limit = std::chrono::seconds(600 * i);  // Each overruns by 10 s.
      REQUIRE(rig.pool.post(take(600s), {.timeout = limit}) == Status::ok);
    }
    for (int i = 0; i < 100; ++i)
      REQUIRE(rig.pool.post(take(0s), {.timeout = 12020s}) == Status::ok);
  }
  const bh::Stats stats = rig.settled();
  CHECK(stats.rejected == 0);
  CHECK(stats.ok == 122);
}

TEST_CASE("no job is shed for the sake of one behind it that has been cancelled") {
  const Rig rig(each_kind());
  const auto take_40ms = [&] { rig.clock->advance(40ms); };
  const auto submit = [&] { return rig.pool.submit(take_40ms, {.timeout = 50ms}); };
  for (int i = 0; i < 100; ++i) submit().get();
  Blocker blocker(rig.pool);
  auto short_of_time = submit();
  auto behind = submit();
  Status expected = Status::rejected;
  SUBCASE("it waits") {}
  SUBCASE("it is cancelled") {
    behind.cancel();
    expected = Status::timed_out;
  }
  rig.clock->advance(30ms);
  blocker.open();
  CHECK(short_of_time.result().status() == expected);
  static_cast<void>(behind.result());
}

TEST_CASE("a job that another job awaits is shed like any other") {
  Rig rig(each_kind());
  int in_time = 0;
  int late = 0;
  const Action request = [&] {
    rig.clock->advance(2ms);
    ++(bh::this_task::now() < bh::this_task::deadline() ? in_time : late);
  };
  const Coroutine connection = [&]() -> bh::Task<int> {
    while (in_time + late < 1000) {
      static_cast<void>(co_await bh::as_result(bh::on(rig.pool, request, {.timeout = 50ms})));
    }
    co_return 0;
  };
  {
    const Blocker blocker(rig.pool);
    for (int i = 0; i < 100; ++i) REQUIRE(rig.pool.post(connection) == Status::ok);
  }
  CHECK(rig.settled().rejected != 0);
  CHECK(late < 10);
}

TEST_CASE("requests that suspend before they compute still end in time under overload") {
  const Kind kind = each_kind();
  for (const int suspensions : {1, 4}) {
    Rig rig(kind);
    const bh::TimePoint from = rig.clock->now() + 1s;
    const bh::TimePoint to = from + 2s;
    int in_time = 0;
    const Coroutine request = [&]() -> bh::Task<int> {
      for (int i = 0; i < suspensions; ++i) {
        co_await bh::yield();
        rig.clock->advance(2000us / suspensions);
      }
      co_return 0;
    };
    const Coroutine connection = [&]() -> bh::Task<int> {
      for (bh::TimePoint asked; (asked = rig.clock->now()) < to;) {
        const auto answer = co_await bh::as_result(bh::on(rig.pool, request, {.timeout = 50ms}));
        in_time += answer.ok() && asked >= from && rig.clock->now() - asked <= 50ms ? 1 : 0;
        for (int hop = 0; hop < 4; ++hop) co_await bh::yield();
        rig.clock->advance(2us);
      }
      co_return 0;
    };
    {
      const Blocker blocker(rig.pool);
      for (int i = 0; i < 100; ++i) REQUIRE(rig.pool.post(connection) == Status::ok);
    }
    rig.settled();
    CAPTURE(suspensions);
    CHECK(in_time >= 800);  // Of 1,000 at most.
  }
}

}  // namespace
}  // namespace test
