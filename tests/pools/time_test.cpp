// Timers, deadlines and cancellation.

#include <pthread.h>

#include <algorithm>
#include <random>
#include <set>

#include "runtime/pools/managed_pool.hpp"
#include "tests/pools/rig.hpp"
#include "tests/support/seed.hpp"

namespace test {
namespace {

std::string thread_name() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

int spin_until_stopped() {
  until(bh::this_task::stop_requested);
  return 7;
}

TEST_CASE("a sleep for a negative length or until long ago ends at once, and the longest never") {
  Rig rig(each_kind());
  rig.pool.run([]() -> bh::Task<> {
    co_await bh::sleep_for(-1h);
    co_await bh::sleep_for(std::chrono::nanoseconds::min());
    co_await bh::sleep_until(bh::TimePoint());
    co_await bh::sleep_until(bh::TimePoint::min());
  });
  auto until_the_end = rig.pool.submit(bh::sleep_until(bh::TimePoint::max()));
  auto for_ever = rig.pool.submit(bh::sleep_for(bh::Duration::never()));
  rig.advance(1'000'000h);
  until_the_end.cancel();
  for_ever.cancel();
  CHECK(until_the_end.result().status() == Status::cancelled);
  CHECK(for_ever.result().status() == Status::cancelled);
}

TEST_CASE("a sleep ends on time, holds no thread, and resumes in its own pool") {
  Rig rig(each_kind());
  const bh::TimePoint start = rig.runtime.now();
  auto future = rig.pool.submit(Coroutine([&]() -> bh::Task<int> {
    co_await bh::sleep_for(10ms);
    CHECK(thread_name().starts_with("main"));
    co_await bh::sleep_until(start + 30ms);
    co_await bh::on(rig.db, one);
    CHECK(thread_name().starts_with("main"));
    co_return 1;
  }));
  rig.advance(10ms);
  rig.advance(20ms - 1ns);
  CHECK(rig.pool.run(one) == 1);
  CHECK(rig.clock->pending_timers() == 1);
  rig.advance(1ns);
  CHECK(future.get() == 1);
}

TEST_CASE("timers follow the real clock by default") {
  bh::Runtime runtime(workers(1));
  const bh::TimePoint start = runtime.now();
  CHECK(runtime.run(nap(2ms)) == 1);
  CHECK(runtime.now() >= start + 2ms);
  CHECK_THROWS_AS(runtime.run(forever(), {.timeout = 1ms}), bh::TimedOut);
}

TEST_CASE("timers go on while a worker that a timer woke is stuck") {
  Rig rig(each_kind(), {.threads = 2});
  std::latch stuck(1);
  std::latch gate(1);
  auto first = rig.pool.submit(Coroutine([&]() -> bh::Task<int> {
    co_await nap(1s);
    stuck.count_down();
    gate.wait();
    co_return 1;
  }));
  auto second = rig.pool.submit(nap(2s));
  rig.advance(1s, 2);
  stuck.wait();
  rig.advance(1s);
  CHECK(second.get() == 1);
  gate.count_down();
  CHECK(first.get() == 1);
}

TEST_CASE("a delayed job waits until its time, or its cancel") {
  Rig rig(each_kind(), {.capacity = 2, .when_full = bh::WhenFull::reject});
  const Probe probe;
  auto kept = rig.pool.submit(probe.work(), {.delay = 1s});
  auto cancelled = rig.pool.submit(probe.work(), {.delay = 1s});
  CHECK(rig.pool.post(one, {.delay = 1s}) == Status::rejected);
  cancelled.cancel();
  CHECK(cancelled.result().status() == Status::cancelled);
  CHECK(rig.clock->pending_timers() == 1);
  CHECK(probe.closures() == 1);
  rig.advance(999ms);
  CHECK(rig.pool.run(one) == 1);
  CHECK(probe.runs() == 0);
  rig.advance(1ms);
  CHECK(kept.get() == 1);
}

/// When the runs of a job with a period of 10 s start, if each takes `length` and then throws.
std::vector<long> periodic_starts(bh::Cadence cadence, std::chrono::seconds length) {
  Rig rig(Kind::compute, {.threads = 2});
  const bh::TimePoint origin = rig.runtime.now();
  std::vector<long> starts;
  const Coroutine run = [&]() -> bh::Task<int> {
    starts.push_back((bh::this_task::now() - origin) / 1s);
    co_await nap(length);
    co_return boom();
  };
  auto future = rig.pool.every(10s, run, cadence);
  for (int second = 0; second < 45; ++second) rig.advance(1s);
  rig.clock->wait_for_timers(1);
  future.cancel();
  CHECK(future.result().status() == Status::cancelled);
  CHECK(rig.errors.all().size() + 1 >= starts.size());
  CHECK(rig.clock->pending_timers() == 0);
  return starts;
}

TEST_CASE("periodic jobs keep their cadence, survive a throw and never overlap") {
  CHECK(periodic_starts(bh::Cadence::fixed_rate, 3s) == std::vector<long>{10, 20, 30, 40});
  CHECK(periodic_starts(bh::Cadence::fixed_rate, 13s) == std::vector<long>{10, 30});
  CHECK(periodic_starts(bh::Cadence::fixed_delay, 3s) == std::vector<long>{10, 23, 36});
}

TEST_CASE("of a million timers, those that are not cancelled fire, in order") {
  struct Alarm : bh::detail::Timer {
    bh::TimePoint when;
    std::vector<bh::TimePoint>* fired;
  };
  Rig rig(Kind::compute);
  bh::detail::Timers& timers = bh::detail::Access::managed(rig.pool).services().timers;
  std::mt19937_64 random(seed());
  std::vector<bh::TimePoint> fired;
  std::vector<Alarm> alarms(1'000'000);
  for (Alarm& alarm : alarms) {
    alarm.when = timers.now() + std::chrono::microseconds(1 + random() % 1'000'000);
    alarm.fired = &fired;
    alarm.fire = [](bh::detail::Timer& timer) noexcept {
      const auto& self = static_cast<Alarm&>(timer);
      self.fired->push_back(self.when);
    };
    timers.arm(alarm, alarm.when);
  }
  CHECK(rig.clock->pending_timers() == alarms.size());
  std::vector<bh::TimePoint> expected;
  for (Alarm& alarm : alarms) {
    if (random() % 16 == 0 || !bh::detail::Timers::disarm(alarm)) expected.push_back(alarm.when);
  }
  CHECK(expected.size() < alarms.size() / 8);
  rig.advance(1s);
  std::ranges::sort(expected);
  CHECK(std::ranges::equal(fired, expected));
}

TEST_CASE("timers of a few lengths come out by their time, and in their order for the same time") {
  std::mt19937_64 random(seed());
  bh::detail::TimerHeap heap;
  std::vector<bh::detail::Timer> timers(20'000);
  std::set<std::pair<bh::TimePoint, bh::detail::Timer*>> expected;
  bh::TimePoint now;
  for (bh::detail::Timer& timer : timers) {
    now += std::chrono::nanoseconds(random() % 2);
    const bh::TimePoint due = now + std::chrono::nanoseconds(100 * (random() % 7));
    heap.push(timer, due);
    expected.emplace(due, &timer);
    if (bh::detail::Timer& old = *(&timer - random() % (&timer - timers.data() + 1) % 50);
        bh::detail::TimerHeap::holds(old)) {
      expected.erase({old.due, &old});
      heap.remove(old);
    }
    while (heap.earliest() <= now) {
      REQUIRE(&heap.front() == expected.begin()->second);
      heap.remove(heap.front());
      expected.erase(expected.begin());
    }
    REQUIRE(heap.size() == expected.size());
  }
}

TEST_CASE("extreme durations do not overflow") {
  Rig rig(each_kind());
  using Seconds = std::chrono::duration<double>;
  for (const bh::Duration longest :
       {bh::Duration(std::chrono::hours::max()),
        bh::Duration(std::chrono::nanoseconds::max() - 1ns), bh::Duration(Seconds(1e300))}) {
    CHECK(rig.pool.run(bh::with_timeout(longest, one), {.timeout = longest}) == 1);
    CHECK(rig.pool.submit(one).timeout(longest).wait_for(longest));
    auto sleeper = rig.pool.submit(nap(longest));
    auto delayed = rig.pool.submit(one, {.delay = longest});
    auto periodic = rig.pool.every(longest, Number(one));
    rig.advance(24h * 365 * 50, 3);
    CHECK(rig.clock->pending_timers() == 3);
    sleeper.cancel();
    delayed.cancel();
    periodic.cancel();
    rig.pool.wait_idle();
  }
  const bh::Duration least = std::chrono::hours::min();
  CHECK(rig.pool.run(nap(least), {.delay = least}) == 1);
  CHECK(rig.pool.post(one, {.timeout = least}) == Status::timed_out);
  CHECK(rig.pool.post(one, {.deadline = bh::TimePoint::min()}) == Status::timed_out);
  CHECK(mentions(misuse([&] { rig.pool.every(least, Number(one)); }), "more than zero"));
  CHECK(rig.runtime.shutdown(std::chrono::hours::max()).drained);
}

TEST_CASE("a queued job that is stopped frees its place and its closure at once") {
  Rig rig(each_kind(), {.capacity = 4});
  Blocker blocker(rig.pool);
  const Probe probe;
  std::stop_source source;
  auto timed = rig.pool.submit(probe.work(), {.timeout = 1s});
  auto dated = rig.pool.submit(probe.work(), {.deadline = rig.runtime.now() + 1s});
  auto cancelled = rig.pool.submit(probe.work());
  auto tokened = rig.pool.submit(probe.work(), {.stop_token = source.get_token()});
  rig.advance(1s);
  cancelled.cancel();
  source.request_stop();
  CHECK_THROWS_AS(timed.get(), bh::TimedOut);
  CHECK_THROWS_AS(dated.get(), bh::TimedOut);
  CHECK_THROWS_AS(cancelled.get(), bh::Cancelled);
  CHECK_THROWS_AS(tokened.get(), bh::Cancelled);
  CHECK(rig.pool.post(probe.work(), {.stop_token = source.get_token()}) == Status::cancelled);
  CHECK(probe.closures() == 0);
  CHECK(rig.pool.stats().queued == 0);
  blocker.open();
  const bh::Stats stats = rig.settled();
  CHECK(stats.timed_out == 2);
  CHECK(stats.cancelled == 3);
  CHECK(probe.runs() == 0);
}

TEST_CASE("no user code runs on the timer thread, or holds it up") {
  Rig rig(Kind::blocking);
  std::latch listening(1);
  std::latch entered(2);
  std::latch gate(1);
  const auto linger = [&](auto...) {
    CHECK_FALSE(thread_name().starts_with("bh-timer"));
    entered.count_down();
    gate.wait();
  };
  const Action with_callback = [&] {
    const std::stop_callback callback(bh::this_task::stop_token(), linger);
    listening.count_down();
    gate.wait();
  };
  auto running = rig.pool.submit(with_callback, {.timeout = 1s});
  listening.wait();
  auto queued =
      rig.pool.submit([owned = std::shared_ptr<void>(nullptr, linger)] {}, {.timeout = 1s});
  auto bystander = rig.cpu.submit(nap(2s));
  rig.advance(1s, 3);
  entered.wait();
  rig.advance(1s);
  CHECK(bystander.get() == 1);
  gate.count_down();
  CHECK(rig.settled().timed_out == 2);
}

TEST_CASE("a blocking job aborts its own call from a stop_callback") {
  Rig rig(Kind::blocking);
  std::latch listening(1);
  auto future = rig.pool.submit(Number([&] {
    std::latch call(1);
    const std::stop_callback callback(bh::this_task::stop_token(), [&] { call.count_down(); });
    listening.count_down();
    call.wait();
    bh::this_task::throw_if_stopped();
    return 1;
  }));
  listening.wait();
  future.cancel();
  CHECK(future.result().status() == Status::cancelled);
}

TEST_CASE("a future is released at the deadline, and the job is listed as overrunning") {
  Rig rig(each_kind());
  std::latch started(1);
  std::latch gate(1);
  const Number slow = [&] {
    started.count_down();
    gate.wait();
    return boom();
  };
  auto future = rig.pool.submit(slow, {.name = "slow", .timeout = 1s});
  started.wait();
  CHECK_FALSE(future.wait_for(1ms));
  rig.advance(1s);
  CHECK_THROWS_AS(future.get(), bh::TimedOut);
  CHECK(rig.pool.stats().overrunning == 1);
  CHECK(rig.pool.running_jobs().at(0).name == "slow");
  CHECK(rig.pool.running_jobs().at(0).overrunning);
  gate.count_down();
  const bh::Stats stats = rig.settled();
  CHECK(stats.timed_out == 1);
  CHECK(stats.overrunning == 0);
  CHECK(rig.errors.all().at(0).message == "boom");
}

TEST_CASE("work that finishes despite a stop keeps its value") {
  Rig rig(each_kind());
  auto cancelled = rig.pool.submit(spin_until_stopped);
  until([&] { return !rig.pool.running_jobs().empty(); });
  cancelled.cancel();
  CHECK(cancelled.get() == 7);

  auto limited = rig.cpu.submit(bh::with_timeout(1s, bh::on(rig.pool, spin_until_stopped)));
  until([&] { return !rig.pool.running_jobs().empty(); });
  rig.advance(1s);
  CHECK(limited.get() == 7);
}

TEST_CASE("a deadline stops a parallel loop") {
  Rig rig(each_kind(), {.threads = 2});
  std::atomic<bool> looping{false};
  const Action loop = [&] {
    bh::parallel_for(0, std::size_t{1} << 50, [&](std::size_t) { looping = true; });
  };
  auto future = rig.pool.submit(loop, {.timeout = 1s});
  until([&] { return looping.load(); });
  rig.advance(1s);
  CHECK(future.result().status() == Status::timed_out);
  CHECK(rig.settled().timed_out == 1);
  CHECK(rig.errors.all().empty());
}

TEST_CASE("borrowing calls inherit the deadline, and owning calls do not") {
  Rig rig(each_kind());
  const bh::TimePoint deadline = rig.runtime.now() + 1s;
  const Coroutine outer = [&]() -> bh::Task<int> {
    CHECK(co_await bh::on(rig.db, bh::this_task::deadline) == deadline);
    CHECK(co_await bh::with_timeout(1h, bh::this_task::deadline) == deadline);
    CHECK(co_await rig.db.submit(bh::this_task::deadline) == bh::TimePoint::max());
    co_return 1;
  };
  CHECK(rig.pool.run(outer, {.deadline = deadline}) == 1);
  CHECK(rig.clock->pending_timers() == 0);
}

TEST_CASE("a stopped wait on a future cancels its job, and throws the waiter's own stop") {
  Rig rig(Kind::blocking);
  const Coroutine awaits = [&]() -> bh::Task<int> { co_return co_await rig.db.submit(forever()); };
  const Number gets = [&] { return rig.db.submit(forever()).get(); };
  const Number gets_in_place = [&] { return rig.pool.submit(forever()).get(); };
  for (const Coroutine& waiter : {awaits, Coroutine([&] { return bh::on(rig.pool, gets); }),
                                  Coroutine([&] { return bh::on(rig.pool, gets_in_place); })}) {
    auto future = rig.cpu.submit(bh::with_timeout(1s, waiter));
    rig.advance(1s, 2);
    const bh::Result<int> result = future.result();
    CHECK(result.status() == Status::failed);  // The stop was not the job's own.
    CHECK_THROWS_AS(result.value(), bh::TimedOut);
    rig.db.wait_idle();
  }
  CHECK(rig.db.stats().cancelled == 2);
  CHECK(rig.settled().cancelled == 1);
}

TEST_CASE("shield outlasts the caller's stop, but not its own limit") {
  Rig rig(each_kind());
  const Coroutine request = []() -> bh::Task<int> {
    const int committed = co_await bh::shield(1h, nap(2s, 5));
    CHECK(bh::this_task::stop_requested());
    const bh::Result<int> hung = co_await bh::as_result(bh::shield(1s, forever()));
    CHECK(hung.status() == Status::timed_out);
    co_return committed;
  };
  auto future = rig.pool.submit(request);
  rig.clock->wait_for_timers(2);
  future.cancel();
  rig.advance(2s, 2);
  rig.advance(1s, 2);
  CHECK(future.get() == 5);
}

TEST_CASE("with_deadline stops its work at that time") {
  const Rig rig(each_kind());
  auto late = rig.pool.submit(bh::with_deadline(rig.clock->now() + 1s, forever()));
  auto early = rig.pool.submit(bh::with_deadline(rig.clock->now() + 1s, nap(10ms)));
  rig.advance(10ms, 4);
  CHECK(early.get() == 1);
  CHECK(!late.ready());
  rig.clock->advance(990ms);
  CHECK_THROWS_AS(late.get(), bh::TimedOut);
}

TEST_CASE("branches that time out before the timer has fired are not reported as failures") {
  Errors errors;
  bh::Runtime runtime(errors.watch(workers(1)));
  // As a pool does for work that it finds late by the clock.
  const auto branch = [] {
    while (bh::this_task::now() < bh::this_task::deadline()) {
    }
    throw bh::TimedOut("late");
  };
  for (int round = 0; round < 50; ++round) {
    const auto both = [&] { bh::join(branch, branch); };
    CHECK_THROWS_AS(runtime.run(both, {.timeout = 1ms}), bh::TimedOut);
  }
  CHECK(errors.all().empty());
}

TEST_CASE("stop callbacks that block in one pool delay no timeout, there or in another") {
  constexpr int jobs = 20;
  Rig rig(Kind::blocking, {.threads = jobs});
  std::latch all_in(jobs);
  std::latch released(1);
  std::atomic<int> blocked{0};
  const Action hangs = [&] {
    const std::stop_callback interrupt(bh::this_task::stop_token(), [&] {
      ++blocked;
      released.wait();
    });
    all_in.count_down();
    released.wait();
  };
  for (int i = 0; i < jobs; ++i) REQUIRE(rig.pool.post(hangs, {.timeout = 1s}) == Status::ok);
  all_in.wait();
  rig.advance(1s, jobs);
  until([&] { return blocked == 16; });
  for (bh::Pool* pool : std::array<bh::Pool*, 2>{&rig.db, &rig.pool}) {
    auto price = pool->submit(one, {.delay = 1h}).timeout(1s).or_value(-1);
    rig.advance(1s, 2);
    CHECK(price.get() == -1);
  }
  released.count_down();
  rig.settled();
}

TEST_CASE("the wait of a resumption is measured in both kinds of pool") {
  Rig rig(each_kind());
  auto sleeper = rig.pool.submit(nap(1s));
  rig.clock->wait_for_timers(1);
  Blocker blocker(rig.pool);
  rig.clock->advance(1s);  // The timer thread's first hand-over, which is always timed.
  rig.clock->advance(7ms);
  blocker.open();
  CHECK(sleeper.get() == 1);
  const bh::Histogram waits = rig.runtime.metrics().pool("main").resumption_wait;
  CHECK(waits.count() == 1);
  CHECK(waits.mean() == 7ms);
}

TEST_CASE("a task group waits for a spawn by a job that its stopped body has given up on") {
  Rig rig(Kind::compute);
  std::atomic<bool> is_spawning{false};
  const auto body = [&](bh::TaskGroup& group) -> bh::Task<> {
    co_await group.spawn(forever());
    co_await rig.cpu.submit([&]() -> bh::Task<> {
      is_spawning = true;
      co_await group.spawn(Number(one));
    });
  };
  auto future = rig.pool.submit(bh::with_task_group({.limit = 1}, body));
  until([&] { return is_spawning.load(); });
  Blocker blocker(rig.cpu);
  future.cancel();
  until([&] {
    const bh::Dump dump = rig.runtime.dump();
    return std::ranges::any_of(dump.jobs, [](const bh::JobInfo& job) {
      return job.pool == "main" && job.waits_on == std::vector<std::string>{"a task group"};
    });
  });
  CHECK(rig.pool.run(one) == 1);
  CHECK_FALSE(future.ready());
  blocker.open();
  CHECK(future.result().status() == Status::cancelled);
}

}  // namespace
}  // namespace test
