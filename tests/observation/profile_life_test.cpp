// How a profile begins and ends, and which threads it follows.

#include <random>
#include <sstream>

#include "tests/observation/profiled.hpp"
#include "tests/support/seed.hpp"

namespace test {
namespace {

TEST_CASE("a profile lets go of another runtime's worker when its job ends") {
  Profiled runtime;
  bh::Runtime other(workers(1));
  runtime.start_profile();
  other.run([&] { CHECK(runtime.cpu().post([] { spend(1ms); }) == Status::ok); });
  other.run([] { wide_loop(4, 1s); });
  runtime.cpu().wait_idle();
  check_times(runtime.stop_profile(), 1ms, 1ms);
}

TEST_CASE("a profile of the whole runtime counts the serial code of the thread that calls it") {
  Profiled runtime;
  runtime.start_profile();
  for (int step = 0; step < 3; ++step) {
    spend(10ms);
    runtime.run([] { wide_loop(8, 1ms); });
    runtime.cpu().enter([] { wide_loop(8, 2ms); });
  }
  check_times(runtime.stop_profile(), 102ms, 39ms);
}

TEST_CASE("a profile takes in a job that began before it and ends after it") {
  Profiled runtime;
  std::latch has_begun(1), is_profiled(1), has_worked(1), is_stopped(1);
  bh::Future<void> job = runtime.cpu().submit([&] {
    spend(1s);
    has_begun.count_down();
    is_profiled.wait();
    spend(10ms);
    {
      const bh::Region region("loop");
      wide_loop(50, 1ms);
    }
    spend(20ms);
    has_worked.count_down();
    is_stopped.wait();
    wide_loop(50, 1s);
  });
  has_begun.wait();
  runtime.start_profile();
  is_profiled.count_down();
  has_worked.wait();
  check_times(runtime.stop_profile(), 80ms, 31ms);
  is_stopped.count_down();
  job.get();
}

TEST_CASE("a profile names a region that began before it and outlasts it") {
  Profiled runtime;
  std::latch has_begun(1), is_profiled(1), has_worked(1), is_stopped(1);
  bh::Future<void> job = runtime.cpu().submit([&] {
    const bh::Region region("serial");
    {
      const bh::Region over("over");
    }
    has_begun.count_down();
    is_profiled.wait();
    spend(10ms);
    has_worked.count_down();
    is_stopped.wait();
  });
  has_begun.wait();
  runtime.start_profile();
  is_profiled.count_down();
  has_worked.wait();
  const bh::Profile profile = runtime.stop_profile();
  is_stopped.count_down();
  job.get();
  check_times(profile.region("serial"), 10ms, 10ms);
}

TEST_CASE("profiles start and stop at any moment of running work, and leave forks fast") {
  Profiled runtime;
  std::atomic<bool> is_done{false};
  std::mt19937_64 dice(seed());
  const Shape shape = Shape::random(dice, 4, true);
  std::thread caller([&] {
    while (!is_done) {
      runtime.run(shape.await(runtime));
      runtime.cpu().enter([] { wide_loop(20, 1us); });
    }
  });
  for (int i = 0; i < 200; ++i) {
    runtime.start_profile();
    std::this_thread::yield();
    const bh::Profile profile = runtime.stop_profile();
    CHECK(profile.span <= profile.work);
  }
  is_done = true;
  caller.join();
  CHECK(runtime.run([] {
    bh::join([] {}, [] {});
    bh::join([] {}, [] {});
    return bh::detail::this_thread.fast_queues != nullptr;
  }));
}

TEST_CASE("a job that only awaits tasks calls them directly again after a profile") {
  Profiled runtime;
  const auto child = []() -> bh::Task<> { co_return; };
  runtime.start_profile();
  CHECK(runtime.run([&]() -> bh::Task<bool> {
    std::thread([&] { static_cast<void>(runtime.stop_profile()); }).join();
    for (int i = 0; i < 1000; ++i) co_await child();
    co_return bh::detail::this_thread.stack_floor != bh::detail::no_direct_calls;
  }));
}

TEST_CASE("a runtime's end ends its profile, even if a future outlasts it") {
  bh::Future<void> kept;
  {
    Profiled first;
    first.start_profile();
    kept = first.cpu().submit([] {});
    REQUIRE(bh::detail::own_strand != nullptr);
  }
  CHECK(bh::detail::own_strand == nullptr);
  check_times(Profiled().profile([] { spend(1ms); }), 1ms, 1ms);
}

TEST_CASE("a process takes one profile at a time, and work that throws ends it") {
  Profiled runtime;
  CHECK(mentions(misuse([&] { runtime.stop_profile(); }), "start_profile"));
  CHECK_THROWS_WITH(runtime.profile([] { throw std::runtime_error("no"); }), "no");
  std::ostringstream text;
  text << runtime.profile([] {});
  CHECK(text.str() == "No work was done.\n");
  text << runtime.profile([] { spend(30us); });
  CHECK(mentions(text.str(), "too little work"));
  runtime.start_profile();
  CHECK(mentions(misuse([&] { runtime.profile([] {}); }), "one at a time"));
  CHECK(mentions(misuse([] { Profiled().start_profile(); }), "one at a time"));
  CHECK_NOTHROW(runtime.stop_profile());
}

}  // namespace
}  // namespace test
