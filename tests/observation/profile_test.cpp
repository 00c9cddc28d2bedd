// What a profile measures.

#include <algorithm>
#include <random>
#include <sstream>

#include "tests/observation/profiled.hpp"
#include "tests/support/seed.hpp"

namespace test {
namespace {

TEST_CASE("a profile gives the work and span of any shape, on any number of workers") {
  std::mt19937_64 dice(seed());
  for (const std::size_t threads : {1, 2, 5}) {
    Profiled runtime(threads);
    for (int round = 0; round < 100; ++round) {
      const Shape shape = Shape::random(dice, 4, true);
      CAPTURE(threads);
      CAPTURE(round);
      check_times(runtime.profile(shape.await(runtime)), shape.work, shape.span);
    }
  }
}

TEST_CASE("the span of a task graph is its longest path") {
  std::mt19937_64 dice(seed());
  Profiled runtime;
  for (int round = 0; round < 30; ++round) {
    bh::TaskGraph graph;
    std::vector<bh::TaskGraph::Node> nodes;
    std::vector<nanoseconds> ends;
    nanoseconds work{};
    for (std::size_t i = 0; i < 40; ++i) {
      const nanoseconds cost(1 + dice() % 1000);
      nodes.push_back(graph.add([cost] { spend(cost); }));
      nanoseconds start{};
      for (std::size_t earlier = 0; earlier < i; ++earlier) {
        if (dice() % 10 != 0) continue;
        nodes[earlier].precede(nodes[i]);
        start = std::max(start, ends[earlier]);
      }
      ends.push_back(start + cost);
      work += cost;
    }
    check_times(runtime.profile([&] { graph.run(); }), work, std::ranges::max(ends));
  }
}

TEST_CASE("a profile follows work through futures, batches and other pools") {
  Profiled runtime;
  const auto costing = [](nanoseconds time) { return [time] { spend(time); }; };
  const bh::Profile profile = runtime.profile([&]() -> bh::Task<> {
    co_await runtime.cpu().submit(costing(1us)).then(costing(2us));
    std::vector<bh::Future<void>> both;
    both.push_back(runtime.cpu().submit(costing(40us)));
    both.push_back(runtime.blocking().submit(costing(10us)));
    co_await bh::all(std::move(both));
    std::vector<nanoseconds> costs{300us, 100us, 200us};
    co_await bh::submit_batch(runtime.cpu(), std::move(costs), &spend);
    co_await bh::on(runtime.blocking(), [&] {
      wide_loop(4, 1ms);
      runtime.cpu().submit(costing(10ms)).get();
    });
    spend(100ms);
  });
  check_times(profile, 114'653us, 111'343us);
}

TEST_CASE("a branch that throws keeps its place on the critical path") {
  Profiled runtime;
  const auto fail = [] {
    spend(5ms);
    throw std::runtime_error("no");
  };
  const bh::Profile profile = runtime.profile([&] {
    CHECK_THROWS(bh::join(fail, [] { spend(1ms); }));
    spend(2ms);
  });
  check_times(profile, 8ms, 7ms);
}

void solve() {
  {
    const bh::Region region("assemble");
    spend(30ms);
  }
  const bh::Region region("solve");
  wide_loop(100, 1ms);
  const bh::Region inner("check\x1b");
  bh::join([] { spend(2ms); }, [] { spend(4ms); });
}

TEST_CASE("a profile says which region lies on the critical path") {
  Profiled runtime;
  const bh::Profile profile = runtime.profile([] {
    bh::join(solve, [] {
      const bh::Region region("beside");
      spend(9ms);
    });
    spend(5ms);
  });
  check_times(profile, 150ms, 40ms);
  CHECK(profile.regions.front().name == "assemble");
  check_times(profile.region("assemble"), 30ms, 30ms);
  check_times(profile.region("solve"), 100ms, 1ms);
  check_times(profile.region("check\x1b"), 6ms, 4ms);
  check_times(profile.region("beside"), 9ms, 9ms);
  CHECK(profile.region("assemble").on_critical_path == 30ms);
  CHECK(profile.region("beside").on_critical_path == 0ms);
  CHECK(profile.region("").on_critical_path == 5ms);
  CHECK(mentions(misuse([&] { static_cast<void>(profile.region("none")); }), "\"none\""));

  CHECK(profile.parallelism() == doctest::Approx(3.75));
  CHECK(profile.most_speedup(2) == doctest::Approx(2));
  CHECK(profile.most_speedup(64) == doctest::Approx(3.75));
  CHECK(profile.least_speedup(2) == doctest::Approx(150 / (40 + 110 / 2.0)));
  std::ostringstream text;
  text << profile;
  CHECK(mentions(text.str(), "work 150 ms, span 40.0 ms, parallelism 3.8"));
  CHECK(mentions(text.str(), "30.0 ms   75%  assemble"));
  CHECK(mentions(text.str(), "check\\x1b"));
  CHECK(mentions(text.str(), "2    1.6 to  2.0  ####################------"));
}

TEST_CASE("regions past the limit share one name, and lose no time") {
  Profiled runtime;
  const bh::Profile profile = runtime.profile([] {
    for (int i = 0; i < 150; ++i) {
      const bh::Region region(std::to_string(i));
      spend(1ms);
    }
  });
  check_times(profile, 150ms, 150ms);
  CHECK(profile.region("(other regions)").work == 50ms);
}

TEST_CASE("a profile of one call leaves other jobs out") {
  Profiled runtime;
  std::latch has_begun(1);
  bh::Future<void> other = runtime.blocking().submit([&] {
    has_begun.wait();
    wide_loop(10, 1s);
  });
  const bh::Profile profile = runtime.profile([&]() -> bh::Task<> {
    spend(1ms);
    has_begun.count_down();
    co_await std::move(other);
  });
  check_times(profile, 1ms, 1ms);
}

TEST_CASE("a profile of one call leaves out a job that an earlier one left behind") {
  Profiled runtime;
  bh::Event go;
  bh::Future<void> left;
  const auto later = [&]() -> bh::Task<> {
    co_await go.wait();
    spend(1s);
  };
  runtime.profile([&] { left = runtime.cpu().submit(later); });
  const bh::Profile profile = runtime.profile([&]() -> bh::Task<> {
    spend(1ms);
    go.set();
    co_await std::move(left);
  });
  check_times(profile, 1ms, 1ms);
}

TEST_CASE("a look at a future that is ready is a dependency") {
  Profiled runtime;
  runtime.start_profile();
  const auto work = [] { spend(1ms); };
  const bh::SharedFuture<void> shared = runtime.cpu().submit(work).share();
  until([&] { return shared.ready(); });
  shared.get();
  bh::Future<void> next = runtime.cpu().submit(work);
  until([&] { return next.ready(); });
  CHECK(next.wait_for(1h));
  work();
  check_times(runtime.stop_profile(), 3ms, 3ms);
}

TEST_CASE("a wait for an idle pool depends on all of its jobs") {
  Profiled runtime;
  runtime.start_profile();
  for (int i = 1; i <= 4; ++i) CHECK(runtime.cpu().post([i] { spend(i * 1ms); }) == Status::ok);
  runtime.cpu().wait_idle();
  spend(8ms);
  check_times(runtime.stop_profile(), 18ms, 12ms);
}

TEST_CASE("the span of a pipeline follows its items, its window and its serial stages") {
  struct Costs {
    nanoseconds take, produce, consume;
  };
  struct Source {
    bh::Task<std::optional<Costs>> next() {
      if (taken == items.size()) co_return std::nullopt;
      spend(items[taken].take);
      co_return items[taken++];
    }
    std::vector<Costs> items;
    std::size_t taken = 0;
  };
  std::mt19937_64 dice(seed());
  for (const std::size_t threads : {1, 2, 5}) {
    Profiled runtime(threads);
    for (int round = 0; round < 50; ++round) {
      const std::size_t window = 1 + dice() % 12;
      const auto cost = [&](std::uint64_t most) { return nanoseconds(1 + dice() % most); };
      Source source;
      std::vector<nanoseconds> consumed_at;
      nanoseconds work{}, taken_at{}, span{};
      for (std::size_t i = 0, count = dice() % 40; i < count; ++i) {
        const Costs item = source.items.emplace_back(Costs{cost(100), cost(2000), cost(200)});
        if (i >= window) taken_at = std::max(taken_at, consumed_at[i - window]);
        taken_at += item.take;
        span = std::max(span, taken_at + item.produce) + item.consume;
        consumed_at.push_back(span);
        work += item.take + item.produce + item.consume;
      }
      const auto produce = [](const Costs& item) {
        spend(item.produce);
        return item.consume;
      };
      const auto program = [&]() -> bh::Task<> {
        spend(1ms);
        co_await bh::map_ordered(source, {.window = window}, produce, &spend);
        spend(1ms);
      };
      CAPTURE(threads);
      CAPTURE(round);
      check_times(runtime.profile(program), work + 2ms, span + 2ms);
    }
  }
}

TEST_CASE("a lap loses no time when the thread is preempted as it reads its CPU clock") {
  using bh::detail::WorkClock;
  static nanoseconds on_cpu{}, off_cpu{};
  WorkClock clock({}, [](clockid_t /*thread*/, WorkClock::Reading reading) {
    if (reading == WorkClock::Reading::stopwatch) return on_cpu + off_cpu;
    off_cpu += 3ms;
    return on_cpu;
  });
  for (const nanoseconds asleep : {0ms, 7ms, 0ms}) {
    clock.begin_lap();
    on_cpu += 2ms;
    off_cpu += asleep;
    CHECK(clock.end_lap() == 2ms);
  }
}

TEST_CASE("on the real clock, a profile has time for work and none for a sleep") {
  bh::Runtime runtime(workers(1));
  const auto own_time = [] { return bh::detail::cpu_time_on(CLOCK_THREAD_CPUTIME_ID); };
  nanoseconds used{};
  const bh::Profile profile = runtime.profile([&] {
    const nanoseconds start = own_time();
    while (own_time() - start < 20ms) {
    }
    const bh::Region region("after");
    std::this_thread::sleep_for(100ms);
    used = own_time() - start;
  });
  CHECK(profile.work > used / 2);
  CHECK(profile.work < used + 50ms);
}

}  // namespace
}  // namespace test
