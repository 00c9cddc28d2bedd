#include <algorithm>
#include <map>
#include <random>
#include <sstream>

#include "runtime/pools/pool_core.hpp"
#include "tests/pools/rig.hpp"
#include "tests/support/seed.hpp"

namespace test {
namespace {

using std::chrono::nanoseconds;

/// Each thread's CPU time, which moves only by `spend`.
class FakeCpuTime {
 public:
  static void use_in(bh::Runtime& runtime) {
    bh::detail::Access::core(runtime.cpu()).services().probes.profiler.fake_clock = &read;
  }

  static void spend(nanoseconds time) {
    clockid_t own{};
    pthread_getcpuclockid(pthread_self(), &own);
    const std::lock_guard locked(lock_);
    times_[own] += time;
  }

 private:
  static nanoseconds read(clockid_t clock, bh::detail::WorkClock::Reading /*either*/) {
    const std::lock_guard locked(lock_);
    return times_[clock];
  }

  static inline std::mutex lock_;
  static inline std::map<clockid_t, nanoseconds> times_;
};

void spend(nanoseconds time) { FakeCpuTime::spend(time); }

struct Profiled : bh::Runtime {
  explicit Profiled(std::size_t threads = 2) : Runtime({.cpu = {{.workers = threads}}, .io = {}}) {
    FakeCpuTime::use_in(*this);
  }
};

void check_times(const bh::WorkAndSpan& seen, nanoseconds work, nanoseconds span) {
  CHECK(seen.work.count() == work.count());
  CHECK(seen.span.count() == span.count());
}

void wide_loop(int items, nanoseconds each) {
  bh::parallel_for(0, items, [&](int) { spend(each); }, {.max_grain = 1});
}

/// A program of series and parallel parts, which knows its own work and span.
struct Shape {
  enum Way : unsigned char { leaf, series, join, loop, scope, when_all, futures, group, ways };

  static Shape random(std::mt19937_64& dice, int depth, bool may_await) {
    Shape shape;
    shape.way = depth == 0 ? leaf : static_cast<Way>(dice() % (may_await ? ways : when_all));
    shape.own = shape.work = shape.span = nanoseconds(1 + dice() % 1000);
    shape.may_await = may_await && (shape.way == series || shape.way >= when_all);
    const std::size_t count = shape.way == leaf ? 0 : shape.way == join ? 2 : 1 + dice() % 4;
    for (std::size_t i = 0; i < count; ++i) {
      const Shape& part = shape.parts.emplace_back(random(dice, depth - 1, shape.may_await));
      shape.work += part.work;
      shape.span = shape.way == series ? shape.span + part.span
                                       : std::max(shape.span, shape.own + part.span);
    }
    return shape;
  }

  void call() const {
    spend(own / 2);
    if (way == series) {
      for (const Shape& part : parts) part.call();
    } else if (way == join) {
      bh::join([&] { parts[0].call(); }, [&] { parts[1].call(); });
    } else if (way == loop) {
      const auto item = [&](std::size_t i) { parts[i].call(); };
      bh::parallel_for(std::size_t{0}, parts.size(), item, {.max_grain = 1});
    } else if (way == scope) {
      bh::scope([&](bh::Spawner& spawner) {
        for (const Shape& part : parts) spawner.spawn([&part] { part.call(); });
      });
    }
    spend(own - own / 2);
  }

  bh::Task<> await(bh::Runtime& runtime) const {
    if (!may_await) co_return call();
    spend(own / 2);
    std::vector<bh::Task<>> tasks;
    tasks.reserve(parts.size());
    for (const Shape& part : parts) tasks.push_back(part.await(runtime));
    if (way == series) {
      for (bh::Task<>& task : tasks) co_await task;
      co_await bh::yield();
    } else if (way == when_all) {
      co_await bh::when_all(std::move(tasks));
    } else if (way == futures) {
      std::vector<bh::Future<void>> jobs;
      jobs.reserve(tasks.size());
      for (bh::Task<>& task : tasks) jobs.push_back(runtime.cpu().submit(std::move(task)));
      for (bh::Future<void>& job : jobs) co_await std::move(job);
    } else {
      const auto body = [&](bh::TaskGroup& children) -> bh::Task<> {
        for (bh::Task<>& task : tasks) co_await children.spawn(std::move(task));
      };
      co_await bh::with_task_group(body);
    }
    spend(own - own / 2);
  }

  Way way = leaf;
  bool may_await = false;
  nanoseconds own{}, work{}, span{};
  std::vector<Shape> parts;
};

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
