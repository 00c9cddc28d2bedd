// Composition of futures and coroutines, errors that nobody observes, and context.

#include "tests/pools/rig.hpp"

namespace test {
namespace {

using Step = std::function<int(int)>;
using Handler = std::function<int(const bh::Result<int>&)>;

const Step add_one = [](int n) { return n + 1; };

TEST_CASE("then takes a value, a coroutine or a future, and move-only things") {
  Rig rig(each_kind());
  auto future =
      rig.pool.submit([owned = std::make_unique<int>(1)]() mutable { return std::move(owned); })
          .then([](std::unique_ptr<int> n) { return nap(0s, *n + 1); })
          .then([&](int n) { return rig.db.submit(Number([n] { return n * 10; })); })
          .then([](int n) { CHECK(n == 20); })
          .then([] { return std::string("done"); });
  CHECK(future.get() == "done");
  CHECK_FALSE(future.valid());
  CHECK(mentions(misuse([&] { future.get(); }), "only once"));
}

TEST_CASE("a step runs in the pool of the step before, unless given another") {
  Rig rig(each_kind());
  std::string pools;
  const Step note = [&](int n) {
    pools += std::string(bh::this_task::pool_name()) + ' ';
    return n;
  };
  CHECK(rig.pool.submit(one).then(note).then(rig.db, note).then(note).get() == 1);
  CHECK(pools == "main db db ");
}

TEST_CASE("a step waits its turn in a full pool instead of being rejected") {
  Rig rig(each_kind(), {.capacity = 0, .when_full = bh::WhenFull::reject});
  const bh::Promise<int> promise(rig.pool);
  auto future = promise.future().then(add_one);
  Blocker blocker(rig.pool);
  promise.set_value(1);
  CHECK_FALSE(future.ready());
  blocker.open();
  CHECK(future.get() == 2);
}

TEST_CASE("a failure skips then, and keeps its status and the name of its job") {
  Rig rig(each_kind());
  int seen = 0;
  const Handler watch = [&](const bh::Result<int>& result) { return seen += result.ok() ? 1 : 10; };
  const bh::Result<int> failed =
      rig.pool.submit(boom, {.name = "source"}).then(add_one).observe(watch).then(add_one).result();
  CHECK(failed.status() == Status::failed);
  CHECK(failed.message() == "boom");
  CHECK(failed.job() == "source");
  const bh::Result<int> late =
      rig.pool.submit(one, {.name = "late", .timeout = 0s}).observe(watch).result();
  CHECK(late.status() == Status::timed_out);
  CHECK(late.job() == "late");
  CHECK(rig.pool.submit(one).observe(watch).get() == 1);
  CHECK(seen == 21);
  CHECK(rig.errors.all().empty());
}

TEST_CASE("recover, handle and or_value turn a failure into a value") {
  Rig rig(each_kind());
  const Handler length = [](const bh::Result<int>& result) {
    return static_cast<int>(result.message().size());
  };
  CHECK(rig.pool.submit(boom).recover(length).get() == 4);
  CHECK(rig.pool.submit(one).recover(length).get() == 1);
  CHECK(rig.pool.submit(boom).handle(length).get() == 4);
  CHECK(rig.pool.submit(one).handle(length).get() == 0);
  CHECK(rig.pool.submit(boom).or_value(9).get() == 9);
  CHECK(rig.pool.submit(one).or_value(9).get() == 1);
  CHECK(rig.errors.all().empty());
}

TEST_CASE("all and combine give every value, or the first failure, which cancels the rest") {
  Rig rig(each_kind());
  CHECK(rig.pool.submit(one).combine(rig.db.submit(nap(0s, 2)), std::plus<>()).get() == 3);
  CHECK(bh::all(std::vector<bh::Future<int>>()).get().empty());
  std::vector<bh::Future<int>> futures(3);
  for (int i = 0; i < 3; ++i) futures[static_cast<std::size_t>(i)] = rig.pool.submit(nap(0s, i));
  CHECK(bh::all(std::move(futures)).get() == std::vector{0, 1, 2});

  const auto result =
      bh::all(rig.pool.submit(forever()), rig.db.submit(boom, {.name = "bad"})).result();
  CHECK(result.message() == "boom");
  CHECK(result.job() == "bad");
  CHECK(rig.settled().cancelled == 1);
  CHECK(rig.errors.all().empty());
}

TEST_CASE("any gives the first to end, and cancels the rest") {
  Rig rig(each_kind());
  CHECK(bh::any(rig.pool.submit(forever()), rig.db.submit(nap(0s, 2))).get() == 2);
  CHECK(rig.settled().cancelled == 1);
  CHECK(mentions(misuse([] { bh::any(std::vector<bh::Future<int>>()); }), "at least one"));
}

TEST_CASE("timeout and or_value need no thread of a pool that hangs") {
  Rig rig(each_kind());
  const Blocker blocker(rig.pool);
  const Probe probe;
  auto timed = rig.pool.submit(probe.work(), {.name = "slow"}).timeout(1s).then(add_one);
  auto defaulted = rig.pool.submit(probe.work()).timeout(1s).or_value(9);
  rig.advance(1s, 2);
  const bh::Result<int> result = timed.result();
  CHECK(result.status() == Status::timed_out);
  CHECK(result.job() == "slow");
  CHECK(defaulted.get() == 9);
  CHECK(probe.closures() == 0);
}

TEST_CASE("a future that is ready never times out") {
  Rig rig(Kind::compute);
  for (int i = 0; i < 200; ++i) {
    const bh::Promise<int> promise(rig.pool);
    promise.set_value(i);
    REQUIRE(promise.future().timeout(0s).get() == i);
  }
}

TEST_CASE("a step's own deadline, token or cancel ends it while the job before it hangs") {
  Rig rig(each_kind(), {.threads = 3});
  std::latch started(3);
  std::latch gate(1);
  const Number hangs = [&] {
    started.count_down();
    gate.wait();
    CHECK(bh::this_task::stop_requested());
    return 1;
  };
  std::stop_source source;
  auto timed = rig.pool.submit(hangs).then(add_one, {.timeout = 1s});
  auto tokened = rig.pool.submit(hangs).then(add_one, {.stop_token = source.get_token()});
  auto cancelled = rig.pool.submit(hangs).then(add_one).then(add_one);
  started.wait();
  rig.advance(1s);
  source.request_stop();
  cancelled.cancel();
  CHECK(timed.result().status() == Status::timed_out);
  CHECK(tokened.result().status() == Status::cancelled);
  CHECK(cancelled.result().status() == Status::cancelled);
  gate.count_down();
  CHECK(rig.settled().ok == 3);
  CHECK(rig.errors.all().empty());
}

TEST_CASE("a chain of 100,000 steps runs, fails and is cancelled on a flat stack") {
  Rig rig(Kind::compute);
  const auto chain = [](const bh::Promise<int>& promise) {
    bh::Future<int> future = promise.future();
    for (int i = 0; i < 100'000; ++i) future = future.then(add_one);
    return future;
  };
  const bh::Promise<int> kept(rig.pool);
  auto future = chain(kept);
  kept.set_value(0);
  CHECK(future.get() == 100'000);

  future = chain(bh::Promise<int>(rig.pool));
  CHECK(future.result().status() == Status::failed);

  const bh::Promise<int> unwanted(rig.pool);
  future = chain(unwanted);
  future.cancel();
  CHECK(future.result().status() == Status::cancelled);
  CHECK(unwanted.ready());
  CHECK(rig.settled().ok == 100'000);
}

TEST_CASE("a promise made in a job takes its pool, and an error code fails it") {
  Rig rig(each_kind());
  CHECK(mentions(misuse([] { const bh::Promise<int> homeless; }), "needs a pool"));
  const auto promise = rig.pool.run([] { return bh::Promise<std::string>("callback"); });
  auto future = promise.future().recover(
      [](const auto&...) { return std::string(bh::this_task::pool_name()); });
  CHECK(mentions(misuse([&] { promise.set_error(std::error_code()); }), "needs an error"));
  CHECK(promise.set_error(std::make_error_code(std::errc::io_error)));
  CHECK(future.get() == "main");

  std::vector<bh::Promise<int>> promises{bh::Promise<int>(rig.pool)};
  const bh::Promise<int> taken = std::move(promises[0]);
  CHECK(mentions(misuse([&] { promises[0].set_value(1); }), "moved from"));
}

TEST_CASE("a result holds a value or an exception") {
  const auto error = std::make_exception_ptr(std::runtime_error("why"));
  CHECK(bh::Result<int>(Status::failed, error).message() == "why");
  CHECK_THROWS_AS(static_cast<void>(bh::Result<int>(Status::ok, error)), bh::UsageError);
  CHECK_THROWS_AS(static_cast<void>(bh::Result<int>(Status::failed, nullptr)), bh::UsageError);
}

TEST_CASE("a promise is completed once, from any thread, and its steps run in its pool") {
  Rig rig(each_kind());
  const bh::Promise<int> promise(rig.pool, "callback");
  auto future = promise.future().then(Step([](int n) {
    CHECK(bh::this_task::pool_name() == "main");
    return n;
  }));
  CHECK(mentions(misuse([&] { promise.future(); }), "once"));
  std::atomic<int> winners{0};
  {
    const auto complete = [&, promise] { winners += promise.set_value(5) ? 1 : 0; };
    const std::jthread first(complete);
    const std::jthread second(complete);
  }
  CHECK(winners == 1);
  CHECK(future.get() == 5);
}

TEST_CASE("a promise can fail, be cancelled or be forgotten") {
  Rig rig(Kind::compute);
  const bh::Promise<int> failing(rig.pool, "callback");
  failing.set_error(std::make_exception_ptr(std::runtime_error("boom")));
  CHECK(failing.future().result().job() == "callback");

  const bh::Promise<int> unwanted(rig.pool);
  auto future = unwanted.future();
  future.cancel();
  CHECK_FALSE(unwanted.set_value(1));
  CHECK(future.result().status() == Status::cancelled);

  future = bh::Promise<int>(rig.pool).future();
  CHECK(mentions(future.result().message(), "destroyed without a value"));
}

TEST_CASE("when_any gives the winner and every result, and as_result never throws") {
  Rig rig(each_kind());
  rig.pool.run(Coroutine([&]() -> bh::Task<int> {
    const auto race = co_await bh::when_any(forever(), nap(0s, 2));
    CHECK(race.index == 1);
    CHECK(std::get<0>(race.results).status() == Status::cancelled);
    CHECK(std::get<1>(race.results).value() == 2);
    CHECK((co_await bh::as_result(boom)).message() == "boom");
    CHECK((co_await bh::as_result(rig.db.submit(boom, {.name = "bad"}))).job() == "bad");
    co_return 1;
  }));
  CHECK(rig.errors.all().empty());
}

TEST_CASE("when_all stops the siblings of a failure, waits for them and rethrows") {
  Rig rig(each_kind());
  bool sibling_ended = false;
  const Coroutine sibling = [&]() -> bh::Task<int> {
    sibling_ended = (co_await bh::as_result(forever())).status() == Status::cancelled;
    co_return 1;
  };
  CHECK_THROWS_WITH(rig.pool.run(bh::when_all(sibling, Number(boom))), "boom");
  CHECK(sibling_ended);
  CHECK(rig.settled().failed == 1);
}

TEST_CASE("another job's rejection or timeout that escapes a job is a failure") {
  Rig rig(each_kind());
  const Number rejected = []() -> int { throw bh::Rejected("elsewhere"); };
  CHECK(rig.pool.submit(rejected).result().status() == Status::failed);
  const Coroutine waits = [&]() -> bh::Task<int> {
    co_return co_await rig.db.submit(one, {.timeout = 0s});
  };
  CHECK(rig.pool.submit(waits, {.timeout = 1h}).result().status() == Status::failed);
}

TEST_CASE("each exception reaches a waiter or on_error, once, and the threads live on") {
  Rig rig(each_kind());
  REQUIRE(rig.pool.post(boom, {.name = "posted"}) == Status::ok);
  {
    const Blocker blocker(rig.pool);
    rig.pool.submit(boom, {.name = "dropped early"});
    rig.pool.submit(boom, {.name = "before a dropped step"}).then(add_one);
  }
  rig.pool.wait_idle();
  rig.pool.submit(boom, {.name = "dropped late"}).wait_for(bh::Duration::never());
  rig.pool.wait_idle();
  CHECK_THROWS_WITH(
      rig.pool.run(bh::when_all(Number(boom), bh::shield(1h, Number(boom))), {.name = "siblings"}),
      "boom");
  std::vector<std::string> jobs;
  for (const Errors::Entry& entry : rig.errors.all()) {
    CHECK(entry.pool == "main");
    CHECK(entry.message == "boom");
    jobs.push_back(entry.job);
  }
  CHECK(jobs == std::vector<std::string>{"posted", "dropped early", "before a dropped step",
                                         "dropped late", "siblings"});
  CHECK(rig.pool.run(one) == 1);
}

TEST_CASE("by default an unobserved failure is logged with its pool, job and cause") {
  std::vector<std::string> lines;
  {
    bh::Config config = workers(1);
    config.log = [&](std::string_view line) { lines.emplace_back(line); };
    bh::Runtime runtime(config);
    REQUIRE(runtime.cpu().post(boom, {.name = "two\nlines"}) == Status::ok);
    runtime.cpu().wait_idle();
  }
  REQUIRE(lines.size() == 1);
  for (const char* part : {"cpu", "two", "failed", "boom"}) CHECK(mentions(lines[0], part));
  CHECK_FALSE(mentions(lines[0], "\n"));
}

TEST_CASE("context follows a job across forks, awaits, pools and steps, and reaches no other") {
  Rig rig(each_kind(), {.threads = 2});
  const auto traced = [](const char* expected) {
    return Number([expected] { return current_trace() == expected; });
  };
  const Coroutine changes_its_own = []() -> bh::Task<int> {
    const auto guard = trace.set("branch");
    co_await bh::yield();
    co_return current_trace() == "branch";
  };
  const Coroutine request = [&]() -> bh::Task<int> {
    const auto [left, right] = bh::join(traced("a1"), traced("a1"));
    const auto [changed, sibling] = co_await bh::when_all(changes_its_own, traced("a1"));
    const int borrowed = co_await bh::on(rig.db, traced("a1"));
    const int owned = co_await rig.db.submit(traced("a1"));
    co_return left + right + changed + sibling + borrowed + owned;
  };
  bh::Future<int> future;
  {
    const auto guard = trace.set("a1");
    future = rig.pool.submit(request);
  }
  CHECK(future.then(rig.db, Step([&](int n) { return n + traced("a1")(); })).get() == 7);
  CHECK(rig.pool.run(traced("none")) + rig.db.run(traced("none")) == 2);
}

TEST_CASE("on_error sees the context of the job that failed") {
  std::string seen;
  bh::Config config = workers(1);
  config.on_error = [&](const bh::ErrorReport&) { seen += current_trace(); };
  bh::Runtime runtime(config);
  bh::Future<int> future;
  {
    const auto guard = trace.set("a1");
    REQUIRE(runtime.cpu().post(boom) == Status::ok);
    future = runtime.cpu().submit(boom);
  }
  runtime.cpu().wait_idle();
  future = {};
  CHECK(seen == "a1a1");
}

TEST_CASE("all of no futures chains like all of some") {
  Rig rig(Kind::compute);
  const auto count = [] {
    return bh::all(std::vector<bh::Future<int>>()).then([](const std::vector<int>& values) {
      return std::string(bh::this_task::pool_name()) + std::to_string(values.size());
    });
  };
  CHECK(count().get() == "cpu0");
  CHECK(rig.pool.run(count) == "main0");
}

TEST_CASE("on_ready is called once, with the outcome, though every thread of the pool hangs") {
  Rig rig(each_kind(), {.capacity = 2, .when_full = bh::WhenFull::reject});
  const Blocker blocker(rig.pool);
  bh::Channel<std::string> calls(8);
  const auto note = [&](bh::Result<int> result) noexcept {
    const std::string outcome =
        result ? std::to_string(result.value()) : std::string(to_string(result.status()));
    CHECK(bh::this_task::pool_name().empty());
    CHECK(calls.try_send(outcome + ' ' + current_trace()));
  };
  const bh::Promise<int> promise = [&] {
    const auto guard = trace.set("a1");
    return bh::Promise<int>(rig.pool);
  }();
  bh::Future<int> future = promise.future();
  future.on_ready(note);
  CHECK_FALSE(future.valid());
  CHECK(calls.size() == 0);
  rig.cpu.run(Action([&] { promise.set_value(7); }));
  CHECK(calls.try_receive() == "7 a1");

  rig.pool.submit(one, {.timeout = 1s}).on_ready(note);
  std::stop_source source;
  rig.pool.submit(one, {.stop_token = source.get_token()}).on_ready(note);
  rig.pool.submit(one).on_ready(note);
  CHECK(calls.try_receive() == "rejected none");
  source.request_stop();
  CHECK(calls.try_receive() == "cancelled none");
  rig.advance(1s);
  CHECK(calls.blocking_receive() == "timed_out none");
  CHECK(calls.size() == 0);
  CHECK(rig.errors.all().empty());
  CHECK(mentions(misuse([&] { future.on_ready(note); }), "empty"));
}

TEST_CASE("what an on_ready function throws is reported") {
  Rig rig(Kind::compute);
  rig.pool.submit(one).on_ready([](const bh::Result<int>&) { boom(); });
  rig.settled();
  REQUIRE(rig.errors.all().size() == 1);
  CHECK(rig.errors.all()[0].message == "boom");
}

TEST_CASE("the items of a batch that its deadline keeps out of the pool end together") {
  Rig rig(each_kind());
  const Blocker blocker(rig.pool);
  const Probe probe;
  auto batch = bh::submit_batch(rig.pool, std::vector<Number>(100'000, probe.work()),
                                {.name = "item", .timeout = 1s, .window = 2});
  rig.advance(1s, 2);
  const std::vector<bh::Result<int>> results = batch.get();
  CHECK(std::ranges::count(results, Status::timed_out, &bh::Result<int>::status) == 100'000);
  CHECK(std::ranges::count(results, "item", &bh::Result<int>::job) == 100'000);
  CHECK(results[10].error() == results.back().error());
  CHECK(rig.pool.stats().timed_out == 100'000);
  CHECK(probe.closures() == 0);
}

TEST_CASE("a send inside a wrapper gives its item back though its job never starts") {
  Rig rig(each_kind(), {.capacity = 1, .when_full = bh::WhenFull::reject});
  const Blocker blocker(rig.pool);
  bh::Channel<int> channel(8);
  const auto item_of = [](bh::Future<void> future, Status status) {
    const bh::Result<void> result = future.result();
    CHECK(result.status() == status);
    CHECK(bh::detail::status_of(result.error()) == status);
    try {
      result.value();
    } catch (const bh::Unsent<int>& unsent) {
      return unsent.item();
    }
    return 0;
  };
  auto expires = rig.pool.submit(bh::shield(1h, channel.send(1)), {.timeout = 1s});
  CHECK(item_of(rig.pool.submit(bh::with_timeout(1h, channel.send(2))), Status::rejected) == 2);
  CHECK(item_of(rig.pool.submit(bh::on(rig.db, channel.send(3))), Status::rejected) == 3);
  rig.advance(1s);
  CHECK(item_of(std::move(expires), Status::timed_out) == 1);
  auto cancelled = rig.pool.submit(bh::with_timeout(1h, channel.send(4)));
  cancelled.cancel();
  CHECK(item_of(std::move(cancelled), Status::cancelled) == 4);
  CHECK(channel.size() == 0);
}

TEST_CASE("a job that expires unstarted still gives the value of the operation that it wraps") {
  Rig rig(each_kind());
  const Blocker blocker(rig.pool);
  bh::Channel<int> channel(0);
  auto inner = rig.cpu.submit(channel.receive());
  auto outer = rig.pool.submit(bh::with_timeout(1h, std::move(inner)), {.timeout = 1s});
  channel.blocking_send(5);
  rig.cpu.wait_idle();
  rig.advance(1s);
  CHECK(outer.get() == 5);
}

TEST_CASE("a stopped waiter gets the value that is on its way through a timeout") {
  // Its first move is the one that the timeout makes.
  struct SlowToMove {
    explicit SlowToMove(Action hook) : on_move(std::move(hook)) {}
    SlowToMove(SlowToMove&& other) noexcept : on_move(std::move(other.on_move)) { on_move(); }
    Action on_move;
  };
  Rig rig(Kind::compute);
  std::stop_source source;
  const bh::Promise<SlowToMove> promise(rig.pool);
  auto waiter = rig.cpu.submit(
      [&]() -> bh::Task<int> {
        co_await promise.future().timeout(1h);
        co_return 1;
      },
      {.stop_token = source.get_token()});
  rig.clock->wait_for_timers(1);
  rig.cpu.run(one);  // The waiter has suspended.
  promise.set_value([&, is_first = true]() mutable {
    if (!std::exchange(is_first, false)) return;
    source.request_stop();
    rig.cpu.run(one);  // The waiter has had its turn.
  });
  CHECK(waiter.get() == 1);
}

TEST_CASE("an operation that a pool refuses after its shutdown still ends") {
  Rig rig(each_kind());
  bh::Channel<int> channel(0);
  auto inner = rig.cpu.submit(channel.receive());
  rig.cpu.run(one);
  rig.pool.shutdown_now();
  Blocker blocker(rig.cpu);
  auto outer = rig.pool.submit(bh::with_timeout(1h, std::move(inner)));
  CHECK_FALSE(outer.ready());
  blocker.open();
  CHECK(outer.result().status() == Status::rejected);
}

TEST_CASE("a nest of 50,000 races ends in linear time") {
  Rig rig(Kind::compute);
  std::vector<bh::Promise<int>> promises;
  bh::Future<int> race = promises.emplace_back(rig.pool).future();
  for (int i = 0; i < 50'000; ++i) {
    race = bh::any(promises.emplace_back(rig.pool).future(), std::move(race));
  }
  promises.back().set_value(3);
  CHECK(race.get() == 3);
  CHECK(promises.front().ready());
}

}  // namespace
}  // namespace test
