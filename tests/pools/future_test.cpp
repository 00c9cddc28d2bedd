// Composition of futures and coroutines.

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
