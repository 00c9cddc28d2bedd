#include <atomic>
#include <random>
#include <set>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

using Circuit = bh::CircuitBreaker::State;

struct Clocked {
  std::shared_ptr<bh::ManualClock> clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt{{.cpu = {{.workers = 2}}, .io = {}, .blocking = {}, .clock = clock}};

  /// Checks that one of `timers` timers fires after exactly `length`.
  void pass_exactly(std::chrono::nanoseconds length, std::size_t timers = 1) const {
    clock->wait_for_timers(timers);
    const std::uint64_t pending = clock->pending_timers();
    clock->advance(length - 1us);
    CHECK(clock->pending_timers() == pending);
    clock->advance(1us);
  }
};

int break_down() { throw std::runtime_error("down"); }

}  // namespace

TEST_CASE("retry waits ever longer, up to its longest delay, and gives the first success") {
  Clocked time;
  std::vector<bh::TimePoint> starts;
  auto outcome = time.rt.cpu().submit(bh::retry(
      {.attempts = 9, .first_delay = 1s, .max_delay = 5s, .jitter = 0}, [&]() -> bh::Task<int> {
        starts.push_back(bh::this_task::now());
        co_return starts.size() < 5 ? break_down() : 7;
      }));
  for (const auto delay : {1s, 2s, 4s, 5s}) time.pass_exactly(delay);
  CHECK(outcome.get() == 7);
  CHECK(starts.back() - starts.front() == 12s);
}

TEST_CASE("jitter spreads the delays over its share") {
  Clocked time;
  std::set<bh::TimePoint> times;
  time.rt.run([&] {
    for (int i = 0; i < 100; ++i) {
      bh::detail::Backoff backoff({.first_delay = 1s});
      const auto error = std::make_exception_ptr(std::runtime_error("down"));
      times.insert(backoff.after(error).value_or(bh::TimePoint::max()));
    }
  });
  CHECK(times.size() > 50);
  CHECK(*times.begin() >= time.clock->now() + 500ms);
  CHECK(*times.rbegin() <= time.clock->now() + 1s);
}

TEST_CASE("retry gives up with the last error: out of attempts, out of time, or when told to") {
  Clocked time;
  int calls = 0;
  const auto fail = [&] { throw std::runtime_error(std::to_string(++calls)); };
  CHECK_THROWS_WITH(time.rt.run(bh::retry({.first_delay = 0s}, fail)), "3");
  CHECK_THROWS_WITH(time.rt.run(bh::with_timeout(1ms, bh::retry(fail))), "4");
  const auto never = [](const std::exception_ptr&) { return false; };
  CHECK_THROWS_WITH(time.rt.run(bh::retry({.retry_if = never}, fail)), "5");
  CHECK_THROWS_AS(time.rt.run(bh::retry([] { throw bh::CircuitOpen("open"); })), bh::CircuitOpen);
  CHECK_THROWS_AS(time.rt.run(bh::retry([] { throw bh::UsageError("wrong"); })), bh::UsageError);

  auto sleeping = time.rt.cpu().submit(bh::retry(fail));
  time.clock->wait_for_timers(1);
  sleeping.cancel();
  CHECK_THROWS_AS(sleeping.get(), bh::Cancelled);
  CHECK(calls == 6);
}

TEST_CASE("an attempt that meets its own timeout is retried") {
  Clocked time;
  int calls = 0;
  auto outcome = time.rt.cpu().submit(bh::retry({.first_delay = 0s}, [&] {
    return bh::with_timeout(1s, bh::sleep_for(++calls == 1 ? 1h : 0h));
  }));
  time.pass_exactly(1s, 2);
  outcome.get();
  CHECK(calls == 2);
}

TEST_CASE("guards refuse settings that make no sense") {
  CHECK_THROWS_AS(static_cast<void>(bh::retry({.attempts = 0}, break_down)), bh::UsageError);
  CHECK_THROWS_AS(static_cast<void>(bh::retry({.multiplier = 0.5}, break_down)), bh::UsageError);
  CHECK_THROWS_AS(static_cast<void>(bh::retry({.jitter = 2}, break_down)), bh::UsageError);
  CHECK_THROWS_AS(bh::RateLimiter({.per_second = 0}), bh::UsageError);
  CHECK_THROWS_AS(bh::RateLimiter({.per_second = 1, .burst = 0}), bh::UsageError);
  CHECK_THROWS_AS(bh::CircuitBreaker({.failures = 0}), bh::UsageError);
  bh::RateLimiter limiter({.per_second = 1, .burst = 2});
  CHECK_THROWS_AS(Clocked().rt.run(limiter.acquire(3)), bh::UsageError);
}

TEST_CASE("a rate limiter's waiter is not overtaken, and one that is stopped takes nothing") {
  bh::RateLimiter limiter({.per_second = 10, .burst = 3});
  Clocked time;
  const auto try_one = [&] { return time.rt.run([&] { return limiter.try_acquire(); }); };
  time.rt.run(limiter.acquire(3));
  CHECK_FALSE(try_one());

  auto heavy = time.rt.cpu().submit(limiter.acquire(2));
  time.pass_exactly(100ms);
  CHECK_FALSE(try_one());
  time.pass_exactly(100ms);
  heavy.get();

  auto stopped = time.rt.cpu().submit(limiter.acquire(3));
  time.pass_exactly(100ms);
  stopped.cancel();
  CHECK_THROWS_AS(stopped.get(), bh::Cancelled);
  CHECK(try_one());
  CHECK_FALSE(try_one());
}

TEST_CASE("what a late waiter saved does not outlast the lateness") {
  bh::RateLimiter limiter({.per_second = 100'000});
  Clocked time;
  time.rt.run(limiter.acquire());
  auto waiter = time.rt.cpu().submit(limiter.acquire());
  time.clock->wait_for_timers(1);
  time.clock->advance(1ms);
  waiter.get();
  time.clock->advance(1h);
  CHECK(time.rt.run([&] { return limiter.try_acquire(); }));
  CHECK_FALSE(time.rt.run([&] { return limiter.try_acquire(); }));
}

TEST_CASE("a rate limiter grants what a bucket counted in whole numbers does") {
  bh::RateLimiter limiter({.per_second = 1000, .burst = 20});
  Clocked time;
  std::mt19937_64 random(test::seed());
  std::size_t tokens = 20;
  for (int step = 0; step < 500; ++step) {
    const std::size_t passed = random() % (step % 50 == 0 ? 100 : 6);
    time.clock->advance(std::chrono::milliseconds(passed));
    tokens = std::min<std::size_t>(20, tokens + passed);
    const std::size_t units = 1 + random() % 8;
    REQUIRE(time.rt.run([&] { return limiter.try_acquire(units); }) == (units <= tokens));
    if (units <= tokens) tokens -= units;
  }
}

TEST_CASE("a circuit opens after failures in a row, and a trial closes or reopens it") {
  bh::CircuitBreaker breaker({.name = "db", .failures = 2, .cool_down = 1s});
  Clocked time;
  const auto fails = [&] { CHECK_THROWS_WITH(time.rt.run(breaker.call(break_down)), "down"); };
  const auto succeed = [&] { return time.rt.run(breaker.call([] { return 1; })); };
  fails();
  CHECK(succeed() == 1);
  fails();
  CHECK(breaker.state() == Circuit::closed);
  fails();
  CHECK_THROWS_WITH_AS(succeed(), "the circuit \"db\" is open", bh::CircuitOpen);

  time.clock->advance(1s);
  fails();
  time.clock->advance(999ms);
  CHECK_THROWS_AS(succeed(), bh::CircuitOpen);
  time.clock->advance(1ms);
  auto trial = time.rt.cpu().submit(breaker.call(bh::sleep_for(1ms)));
  time.clock->wait_for_timers(1);
  CHECK(breaker.state() == Circuit::half_open);
  CHECK_THROWS_AS(succeed(), bh::CircuitOpen);
  time.clock->advance(1ms);
  trial.get();
  CHECK(breaker.state() == Circuit::closed);
}

TEST_CASE("a breaker counts a deadline, but no cancel, excused error or call from before") {
  const auto only_timeouts = [](const std::exception_ptr& error) {
    return bh::message_of(error) != "down";
  };
  bh::CircuitBreaker breaker({.failures = 1, .cool_down = 1s, .is_failure = only_timeouts});
  Clocked time;
  auto cancelled = time.rt.cpu().submit(breaker.call(bh::sleep_for(1h)));
  time.clock->wait_for_timers(1);
  cancelled.cancel();
  CHECK_THROWS_AS(cancelled.get(), bh::Cancelled);
  CHECK_THROWS_WITH(time.rt.run(breaker.call(break_down)), "down");
  CHECK_THROWS_AS(time.rt.run(bh::with_timeout(0s, breaker.call([] {}))), bh::TimedOut);
  CHECK(breaker.state() == Circuit::closed);

  auto slow = time.rt.cpu().submit(breaker.call(bh::sleep_for(2ms)));
  auto late = time.rt.cpu().submit(bh::with_timeout(1ms, breaker.call(bh::sleep_for(1h))));
  time.clock->wait_for_timers(3);
  time.clock->advance(1ms);
  CHECK_THROWS_AS(late.get(), bh::TimedOut);
  time.clock->advance(1ms);
  slow.get();
  CHECK(breaker.state() == Circuit::open);

  // A trial that hangs does not keep the circuit open for good.
  time.clock->advance(1s);
  auto hung = time.rt.cpu().submit(breaker.call(bh::sleep_for(1h)));
  time.clock->wait_for_timers(1);
  time.clock->advance(1s);
  time.rt.run(breaker.call([] {}));
  CHECK(breaker.state() == Circuit::closed);
  hung.cancel();
}
