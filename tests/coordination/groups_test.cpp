// Task groups and batches.

#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>
#include <stdexcept>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

bh::ContextKey<int> request;

/// The most that were inside at one time.
class Peak {
 public:
  void enter() {
    const int now = ++inside_;
    for (int most = most_; now > most && !most_.compare_exchange_weak(most, now);) {
    }
  }
  void leave() { --inside_; }
  int most() const { return most_; }

 private:
  std::atomic<int> inside_{0};
  std::atomic<int> most_{0};
};

bh::Task<> forever() { co_await bh::sleep_for(bh::Duration::never()); }

std::vector<int> numbers(std::size_t count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

template <class T>
auto count(const std::vector<bh::Result<T>>& results, bh::Status status) {
  return std::ranges::count(results, status, &bh::Result<T>::status);
}

bh::Config blocking(bh::BlockingPoolConfig pool) {
  bh::Config config = test::workers(1);
  config.blocking = {std::move(pool)};
  config.clock = std::make_shared<bh::ManualClock>();
  return config;
}

}  // namespace

TEST_CASE("a group runs as many children as its limit, and holds the body back") {
  bh::Runtime rt(test::workers(3));
  bh::Channel<int> gate(0);
  Peak peak;
  std::atomic<int> spawned{0};
  std::atomic<int> sum{0};
  auto child = [&]() -> bh::Task<> {
    peak.enter();
    sum += *co_await gate.receive();
    peak.leave();
  };
  auto done = rt.cpu().submit(
      bh::with_task_group({.limit = 4}, [&](bh::TaskGroup& group) -> bh::Task<std::string> {
        for (; spawned < 100; ++spawned) co_await group.spawn(child);
        co_return "value";
      }));
  test::until([&] { return peak.most() >= 4; });
  for (int i = 0; i < 100; ++i) {
    CHECK(spawned <= i + 4);
    gate.blocking_send(i);
  }
  CHECK(done.get() == "value");
  CHECK(sum == 4950);
  CHECK(peak.most() == 4);
}

TEST_CASE("a body that throws stops its children and waits for them") {
  bh::Runtime rt(test::workers(2));
  bh::Channel<int> started(0);
  bool cleaned_up = false;
  auto child = [&]() -> bh::Task<> {
    co_await started.send(1);
    CHECK((co_await bh::as_result(forever())).status() == bh::Status::cancelled);
    co_await bh::shield(1h, bh::yield());
    cleaned_up = true;
  };
  auto body = [&](bh::TaskGroup& group) -> bh::Task<> {
    co_await group.spawn(child);
    co_await started.receive();
    throw std::runtime_error("body");
  };
  CHECK_THROWS_WITH(rt.run(bh::with_task_group(body)), "body");
  CHECK(cleaned_up);
}

TEST_CASE("the first failure stops a group, and a later one goes to on_error") {
  test::Errors errors;
  bh::Runtime rt(errors.watch(test::workers(2)));
  bh::Channel<int> started(0);
  bool ran_after = false;
  auto body = [&](bh::TaskGroup& group) -> bh::Task<> {
    co_await group.spawn(forever());
    co_await group.spawn([&]() -> bh::Task<> {
      co_await started.send(1);
      static_cast<void>(co_await bh::as_result(forever()));
      throw std::runtime_error("second");
    });
    co_await started.receive();
    co_await group.spawn([] { throw std::runtime_error("first"); });
    co_await group.spawn([&] { ran_after = true; });
  };
  CHECK_THROWS_WITH(rt.run(bh::with_task_group({.limit = 3}, body)), "first");
  CHECK_FALSE(ran_after);
  REQUIRE(errors.all().size() == 1);
  CHECK(errors.all()[0].message == "second");
}

TEST_CASE("children that spawn at the limit neither deadlock nor exceed it") {
  bh::Runtime rt(test::workers(4));
  for (const int limit : {1, 3}) {
    Peak peak;
    std::atomic<int> visited{0};
    std::function<bh::Task<>(bh::TaskGroup&, int)> visit;
    visit = [&](bh::TaskGroup& group, int depth) -> bh::Task<> {
      peak.enter();
      co_await bh::yield();
      ++visited;
      peak.leave();
      if (depth == 0) co_return;
      co_await group.spawn(visit(group, depth - 1));
      co_await bh::shield(1h, group.spawn(visit(group, depth - 1)));
      co_await rt.cpu().submit(group.spawn(visit(group, depth - 1)));
    };
    auto body = [&](bh::TaskGroup& group) { return group.spawn(visit(group, 5)); };
    rt.run(bh::with_task_group({.limit = static_cast<std::size_t>(limit)}, body));
    CHECK(visited == 364);
    CHECK(peak.most() <= limit);
  }
}

TEST_CASE("a child runs in the group's pool and in its spawner's context") {
  bh::Runtime rt(blocking({.max_threads = 1}));
  std::atomic<int> checked{0};
  auto expect = [&](int id) {
    return [&, id] {
      CHECK(bh::this_task::pool_name() == "cpu");
      CHECK(*request.get() == id);
      return ++checked;
    };
  };
  const auto outer = request.set(1);
  rt.run(bh::with_task_group([&](bh::TaskGroup& group) -> bh::Task<> {
    co_await group.spawn(expect(1));
    const auto inner = request.set(2);
    co_await bh::on(rt.blocking(), group.spawn(expect(2)));
  }));
  CHECK(checked == 2);
}

TEST_CASE("cancelling a group ends it without an error, and leaves its caller running") {
  bh::Runtime rt(test::workers(2));
  rt.run([]() -> bh::Task<> {
    co_await bh::with_task_group({.limit = 2}, [](bh::TaskGroup& group) -> bh::Task<> {
      co_await group.spawn(forever());
      co_await group.spawn([&] { group.cancel(); });
      for (;;) co_await group.spawn(forever());
    });
    CHECK_FALSE(bh::this_task::stop_requested());
  });
  auto valueless = [](bh::TaskGroup& group) -> bh::Task<int> {
    group.cancel();
    co_await forever();
    co_return 1;
  };
  CHECK_THROWS_AS(rt.run(bh::with_task_group(valueless)), bh::Cancelled);
}

TEST_CASE("a deadline reaches the children of a body that has returned") {
  const bh::Config config = blocking({});
  bh::Runtime rt(config);
  auto body = [](bh::TaskGroup& group) { return group.spawn(forever()); };
  auto done = rt.cpu().submit(bh::with_timeout(1s, bh::with_task_group(body)));
  config.clock->wait_for_timers(1);
  config.clock->advance(1s);
  CHECK_THROWS_AS(done.get(), bh::TimedOut);
}

TEST_CASE("a group refuses a limit of 0 and an empty task") {
  bh::Runtime rt(test::workers(1));
  auto body = [](bh::TaskGroup& group) { return group.spawn(bh::Task<>()); };
  CHECK_THROWS_WITH(rt.run(bh::with_task_group({.limit = 0}, body)), doctest::Contains("limit"));
  CHECK_THROWS_AS(rt.run(bh::with_task_group(body)), bh::UsageError);
}

TEST_CASE("a group that races a cancel leaves no child, and succeeds only if all ran") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt(test::workers(3));
  const auto token = std::make_shared<int>();
  for (int round = 0; round < 300; ++round) {
    std::atomic<std::uint64_t> ran{0};
    auto body = [&](bh::TaskGroup& group) -> bh::Task<> {
      for (int i = 0; i < 20; ++i) co_await group.spawn([&, token] { ++ran; });
    };
    auto done = rt.cpu().submit(bh::with_task_group({.limit = 1 + random() % 4}, body));
    test::until([&, enough = random() % 21] { return ran >= enough; });
    done.cancel();
    const bh::Status status = done.result().status();
    REQUIRE((status == bh::Status::cancelled || (status == bh::Status::ok && ran == 20)));
    REQUIRE(token.use_count() == 1);
  }
}

TEST_CASE("500 items pass through a capacity of 200, whatever a full pool does") {
  for (const auto policy : {bh::WhenFull::reject, bh::WhenFull::wait, bh::WhenFull::drop_oldest,
                            bh::WhenFull::caller_runs}) {
    for (const std::size_t window : {0U, 1U, 1000U}) {
      bh::Runtime rt({.cpu = {{.workers = 2, .capacity = 200, .when_full = policy}},
                      .io = {},
                      .blocking = {}});
      test::Blocker blocker(rt.cpu(), 2);
      auto box = [](int n) { return std::make_unique<int>(n); };
      auto batch = bh::submit_batch(rt.cpu(), numbers(500), box, {.window = window});
      CHECK(rt.cpu().stats().queued == (window == 0 ? 100 : std::min<std::size_t>(window, 200)));
      blocker.open();
      const auto results = batch.get();
      REQUIRE(count(results, bh::Status::ok) == 500);
      CHECK(std::ranges::equal(results, numbers(500), {}, [](auto& one) { return *one.value(); }));
      rt.cpu().wait_idle();
      test::check_balanced(rt.cpu().stats());
    }
  }
}

TEST_CASE("a batch isolates failures, and its items have the caller's context") {
  bh::Runtime rt(test::workers(2));
  auto item = [](int n) -> bh::Task<int> {
    co_await bh::yield();
    if (n % 2 != 0) throw std::runtime_error("odd");
    co_return n + *request.get();
  };
  const auto results = rt.run([&]() -> bh::Task<std::vector<bh::Result<int>>> {
    const auto guard = request.set(100);
    const bh::BatchOptions options{.name = "rank", .window = 2};
    co_return co_await bh::submit_batch(rt.cpu(), numbers(10), item, options);
  });
  CHECK(count(results, bh::Status::failed) == 5);
  CHECK(results[8].value() == 108);
  CHECK(results[9].message() == "odd");
  CHECK(results[9].job() == "rank");
  CHECK(bh::submit_batch(rt.cpu(), std::vector<bh::Task<>>()).get().empty());
}

TEST_CASE("a batch returns at its deadline while every thread hangs, and keeps what finished") {
  std::latch hung(2);
  std::latch gate(1);
  std::atomic<int> started{0};
  const bh::Config config = blocking({.max_threads = 2, .capacity = 4});
  bh::Runtime rt(config);
  auto item = [&](int n) {
    if (++started > 10) {
      hung.count_down();
      gate.wait();
    }
    return n;
  };
  auto batch = bh::submit_batch(rt.blocking(), numbers(50), item, {.timeout = 1s, .window = 4});
  hung.wait();
  config.clock->advance(1s);
  const auto results = batch.get();
  CHECK(rt.blocking().stats().overrunning == 2);
  gate.count_down();
  CHECK(count(results, bh::Status::ok) == 10);
  CHECK(count(results, bh::Status::timed_out) == 40);
  for (int n = 0; const auto& result : results) {
    if (result) CHECK(result.value() == n);
    ++n;
  }
  rt.blocking().wait_idle();
  test::check_balanced(rt.blocking().stats());
}

TEST_CASE("a cancelled batch starts nothing more, and keeps what finished") {
  bh::Runtime rt(test::workers(1));
  std::atomic<int> started{0};
  auto item = [&](int n) -> bh::Task<> {
    ++started;
    if (n >= 3) co_await forever();
  };
  const std::stop_source source;
  auto batch = bh::submit_batch(rt.cpu(), numbers(1000), item,
                                {.window = 2, .stop_token = source.get_token()});
  test::until([&] { return started == 5; });
  SUBCASE("through its future") { batch.cancel(); }
  SUBCASE("through a stop token") { source.request_stop(); }
  const auto results = batch.get();
  CHECK(count(results, bh::Status::ok) == 3);
  CHECK(count(results, bh::Status::cancelled) == 997);
  CHECK(started == 5);
}

TEST_CASE("a job may wait for a batch in its own pool, though it holds the last place or thread") {
  bh::Config config = blocking({.max_threads = 1});
  config.cpu[0].max_active = 1;
  bh::Runtime rt(config);
  auto in = [](bh::Pool& pool) {
    return bh::submit_batch(pool, numbers(50), [](int n) { return n; }, {.window = 3});
  };
  CHECK(count(rt.run([&] { return in(rt.cpu()); }), bh::Status::ok) == 50);
  CHECK(count(rt.blocking().run([&] { return in(rt.blocking()).get(); }), bh::Status::ok) == 50);
}

TEST_CASE("a shutdown finishes a batch that came before it, and refuses one that comes after") {
  bh::Runtime rt(test::workers(1));
  test::Blocker blocker(rt.cpu());
  auto same = [](int n) { return n; };
  auto before = bh::submit_batch(rt.cpu(), numbers(100), same, {.window = 1});
  const std::jthread closer([&] { static_cast<void>(rt.shutdown(1h)); });
  test::until([&] { return rt.cpu().state() == bh::State::draining; });
  CHECK(count(bh::submit_batch(rt.cpu(), numbers(9), same).get(), bh::Status::rejected) == 9);
  blocker.open();
  CHECK(count(before.get(), bh::Status::ok) == 100);
}

TEST_CASE("the failures of a batch that nobody takes go to on_error") {
  test::Errors errors;
  bh::Runtime rt(errors.watch(test::workers(1)));
  auto item = [](int n) {
    if (n == 1) throw std::runtime_error("unseen");
  };
  CHECK(count(bh::submit_batch(rt.cpu(), numbers(3), item).get(), bh::Status::failed) == 1);
  bh::submit_batch(rt.cpu(), numbers(3), item, {.name = "dropped"});
  rt.cpu().wait_idle();
  REQUIRE(errors.all().size() == 1);
  CHECK(errors.all()[0].job == "dropped");
  CHECK(errors.all()[0].message == "unseen");
}

TEST_CASE("a batch that races a cancel or its deadline accounts for every item") {
  std::mt19937_64 random(test::seed());
  for (int round = 0; round < 100; ++round) {
    const bh::Config config{.cpu = {{.workers = 2, .capacity = random() % 4}},
                            .io = {},
                            .blocking = {},
                            .clock = std::make_shared<bh::ManualClock>()};
    std::atomic<std::uint64_t> ran{0};
    bh::Runtime rt(config);
    auto batch = bh::submit_batch(rt.cpu(), numbers(200), [&](int) { ++ran; },
                                  {.timeout = 1s, .window = random() % 8});
    test::until([&, enough = random() % 200] { return ran >= enough; });
    const bool cancels = random() % 2 == 0;
    cancels ? batch.cancel() : config.clock->advance(1s);
    const auto results = batch.get();
    const auto ok = count(results, bh::Status::ok);
    REQUIRE(ok + count(results, cancels ? bh::Status::cancelled : bh::Status::timed_out) == 200);
    rt.cpu().wait_idle();
    test::check_balanced(rt.cpu().stats());
    REQUIRE(rt.cpu().stats().ok == ok);
    if (cancels) REQUIRE(ran == ok);
  }
}

TEST_CASE("a job that the body awaits may cancel the group") {
  bh::Runtime rt(test::workers(2));
  for (int round = 0; round < 300; ++round) {
    bool has_gone_on = false;
    rt.run(bh::with_task_group([&](bh::TaskGroup& group) -> bh::Task<> {
      co_await rt.cpu().submit([&group] { group.cancel(); });
      co_await bh::sleep_for(1h);
      has_gone_on = true;
    }));
    REQUIRE_FALSE(has_gone_on);
  }
}
