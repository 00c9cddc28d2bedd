#include <atomic>
#include <functional>

#include "tests/support/runtime.hpp"

TEST_CASE("no wake-up is lost between making a runtime, using it from two threads and ending it" *
          doctest::timeout(240)) {
  for (int round = 0; round < 10'000; ++round) {
    // Each length of spin puts the moment of parking somewhere else.
    const auto spin = std::chrono::nanoseconds(round % 4 * 3000);
    bh::Runtime rt{{.cpu = {{.workers = 2, .idle_spin = spin}}, .io = {}, .blocking = {}}};
    int theirs = 0;
    std::thread other([&] { theirs = rt.cpu().submit([] { return 1; }).get(); });
    const int ours = rt.cpu().submit([] { return 2; }).get();
    other.join();
    REQUIRE(ours + theirs == 3);
  }
}

TEST_CASE("a burst of jobs wakes as many workers as it needs") {
  bh::Runtime rt{{.cpu = {{.workers = 40, .idle_spin = 0s}}}};
  for (int round = 0; round < 20; ++round) {
    std::latch all(40);
    for (int i = 0; i < 40; ++i)
      REQUIRE(rt.cpu().post([&] { all.arrive_and_wait(); }) == bh::Status::ok);
    rt.cpu().wait_idle();
  }
}

TEST_CASE("self-renewing work gives a submitted job its turn") {
  bh::Runtime rt{test::workers(1)};
  std::atomic<bool> done = false;
  std::atomic<long> turns = 0;
  auto step = [&]() -> bh::Task<> {
    ++turns;
    co_return;
  };
  std::function<void()> again = [&] {
    ++turns;
    if (!done) static_cast<void>(rt.cpu().post(again));
  };
  bh::Semaphore baton(1);
  auto pass_baton = [&]() -> bh::Task<> {
    while (!done) {
      const auto permit = co_await baton.acquire();
      ++turns;
      co_await bh::yield();
    }
  };
  auto awaits = [&]() -> bh::Task<> {
    while (!done) co_await step();
  };
  auto forks = [&]() -> bh::Task<> {
    while (!done) co_await bh::when_all(step(), step());
  };
  SUBCASE("a job that posts itself") { rt.cpu().submit(again); }
  SUBCASE("a loop of ready tasks") { rt.cpu().submit(awaits); }
  SUBCASE("a loop of when_all") { rt.cpu().submit(forks); }
  SUBCASE("a pair that wake each other") { rt.cpu().submit(bh::when_all(pass_baton, pass_baton)); }
  test::until([&] { return turns > 1000; });

  auto outsider = rt.cpu().submit([&] {
    done = true;
    return turns.load();
  });
  const long when_queued = turns;
  CHECK(outsider.get() - when_queued <= 1024);
  rt.cpu().wait_idle();
}

TEST_CASE("a worker that blocks just after a timer woke it holds up no other timer, nor IO") {
  bh::Runtime rt{{.cpu = {{.workers = 2}}}};
  std::latch blocked(1);
  std::latch release(1);
  auto stuck = rt.cpu().submit([&]() -> bh::Task<> {
    co_await bh::sleep_for(1ms);
    blocked.count_down();
    release.wait();
  });
  blocked.wait();
  rt.run(bh::sleep_for(1ms));
  CHECK(rt.run(rt.io().stat("/")).type == bh::FileType::directory);
  CHECK_FALSE(stuck.ready());
  release.count_down();
  stuck.get();
}
