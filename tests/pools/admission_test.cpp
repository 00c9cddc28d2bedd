// Bounds, the policies of a full pool, and waits within a pool.

#include <algorithm>

#include "runtime/pools/pool_core.hpp"
#include "tests/pools/rig.hpp"

namespace test {
namespace {

using bh::WhenFull;

TEST_CASE("capacity is exact, and a rejection names the pool, the reason and the state") {
  Rig rig(each_kind(), {.capacity = 3, .when_full = WhenFull::reject});
  Blocker blocker(rig.pool);
  const Probe probe;
  for (int i = 0; i < 3; ++i) CHECK(rig.pool.post(probe.work()) == Status::ok);
  CHECK(rig.pool.post(probe.work()) == Status::rejected);
  const bh::Result<int> result = rig.pool.submit(probe.work(), {.name = "extra"}).result();
  CHECK(result.status() == Status::rejected);
  CHECK_THROWS_AS(result.value(), bh::Rejected);
  for (const char* part : {"main", "extra", "it is full", "running", "3 of 3 queued", "1 active"}) {
    CHECK_MESSAGE(mentions(result.message(), part), result.message());
  }
  CHECK(probe.closures() == 3);
  blocker.open();
  CHECK(rig.settled().rejected == 2);
  CHECK(probe.runs() == 3);
  CHECK(rig.errors.all().empty());
}

TEST_CASE("capacity stays exact among racing submitters") {
  Rig rig(each_kind(), {.capacity = 100, .when_full = WhenFull::reject});
  const Blocker blocker(rig.pool);
  std::atomic<int> admitted{0};
  {
    std::vector<std::jthread> submitters(4);
    for (std::jthread& submitter : submitters) {
      submitter = std::jthread([&] {
        for (int i = 0; i < 200; ++i) admitted += rig.pool.post(one) == Status::ok ? 1 : 0;
      });
    }
  }
  CHECK(admitted == 100);
}

TEST_CASE("max_active counts suspended jobs") {
  Rig rig(each_kind(), {.threads = 2, .max_active = 3});
  for (int i = 0; i < 5; ++i) REQUIRE(rig.pool.post(nap(1s)) == Status::ok);
  rig.clock->wait_for_timers(3);
  CHECK(rig.pool.stats().active == 3);
  CHECK(rig.pool.stats().queued == 2);
  rig.advance(1s, 3);
  rig.advance(1s, 2);
  CHECK(rig.settled().ok == 5);
}

TEST_CASE("capacity 0 admits a job only if a thread is free for it") {
  Rig rig(each_kind(), {.threads = 2, .capacity = 0, .when_full = WhenFull::reject});
  for (int i = 0; i < 100; ++i) REQUIRE(rig.pool.submit(one).get() == 1);
  const Blocker blocker(rig.pool, 2);
  CHECK(rig.pool.post(one) == Status::rejected);
  CHECK(rig.pool.stats().queued == 0);
}

TEST_CASE("delayed jobs keep no due job out, and wait for room when their time comes") {
  Rig rig(each_kind(), {.capacity = 2});
  const Probe probe;
  for (int i = 0; i < 10; ++i) REQUIRE(rig.pool.post(probe.work(), {.delay = 1s}) == Status::ok);
  CHECK(rig.pool.run(one) == 1);
  Blocker blocker(rig.pool);
  CHECK(rig.pool.stats().delayed == 10);
  rig.advance(1s, 10);
  CHECK(rig.pool.stats().queued == 2);
  CHECK(rig.pool.stats().parked == 8);
  blocker.open();
  CHECK(rig.settled().ok == 12);
}

TEST_CASE("under reject, capacity bounds the delayed jobs apart from the due ones") {
  Rig rig(each_kind(), {.capacity = 2, .when_full = WhenFull::reject});
  Blocker blocker(rig.pool);
  for (const bh::Duration delay : {bh::Duration(1s), bh::Duration()}) {
    for (const Status status : {Status::ok, Status::ok, Status::rejected}) {
      CHECK(rig.pool.post(one, {.delay = delay}) == status);
    }
  }
  rig.advance(1s, 2);
  blocker.open();
  CHECK(rig.settled().ok == 5);
}

TEST_CASE("a delayed job needs no queue") {
  Rig rig(each_kind(), {.capacity = 0});
  auto future = rig.pool.submit(one, {.delay = 1s});
  rig.advance(1s);
  CHECK(future.get() == 1);
}

TEST_CASE("a blocking pool can queue before it grows") {
  bh::Runtime runtime({.cpu = {},
                       .io = {},
                       .blocking = {{.min_threads = 2,
                                     .max_threads = 5,
                                     .capacity = 3,
                                     .when_full = WhenFull::reject,
                                     .growth = bh::Growth::when_queue_is_full}}});
  bh::BlockingPool& pool = runtime.blocking();
  std::latch gate(1);
  std::atomic<unsigned> started{0};
  constexpr std::array<unsigned, 9> threads{1, 2, 2, 2, 2, 3, 4, 5, 5};
  constexpr std::array<unsigned, 9> queued{0, 0, 1, 2, 3, 3, 3, 3, 3};
  for (unsigned i = 0; i < 9; ++i) {
    const Action job = [&, i] {
      started |= 1U << i;
      gate.wait();
    };
    CHECK(pool.post(job) == (i < 8 ? Status::ok : Status::rejected));
    CHECK(pool.stats().threads == threads[i]);
    CHECK(pool.stats().queued == queued[i]);
  }
  until([&] { return pool.running_jobs().size() == 5 && std::popcount(started.load()) == 5; });
  CHECK(started == 0b1110'0011);
  gate.count_down();
  pool.wait_idle();
  CHECK(started == 0b1111'1111);
}

TEST_CASE("under wait, an outside thread blocks until there is room, or its deadline") {
  Rig rig(each_kind(), {.capacity = 1});
  Blocker blocker(rig.pool);
  REQUIRE(rig.pool.post(one) == Status::ok);
  std::jthread hasty([&] { CHECK(rig.pool.post(one, {.timeout = 1s}) == Status::timed_out); });
  rig.advance(1s);
  hasty.join();

  std::atomic<bool> admitted{false};
  std::jthread patient([&] { admitted = rig.pool.post(one, {.timeout = 1h}) == Status::ok; });
  rig.clock->wait_for_timers(1);
  CHECK_FALSE(admitted);
  blocker.open();
  patient.join();
  CHECK(admitted);
  CHECK(rig.settled().ok == 3);
}

TEST_CASE("admit and on suspend while the pool is full, and hold no worker") {
  Rig rig(each_kind(), {.capacity = 1});
  Blocker blocker(rig.pool);
  REQUIRE(rig.pool.post(one) == Status::ok);
  const Coroutine admits = [&]() -> bh::Task<int> {
    bh::Future<int> future = co_await rig.pool.admit(one);
    co_return co_await std::move(future);
  };
  const Coroutine visits = [&] { return bh::on(rig.pool, one); };
  auto admitted = rig.cpu.submit(admits);
  auto visited = rig.cpu.submit(visits);
  auto late_admitted = rig.cpu.submit(bh::with_timeout(1s, admits));
  auto late_visited = rig.cpu.submit(bh::with_timeout(1s, visits));
  CHECK(rig.cpu.run(one) == 1);
  rig.advance(1s, 2);
  CHECK_THROWS_AS(late_admitted.get(), bh::TimedOut);
  CHECK_THROWS_AS(late_visited.get(), bh::TimedOut);
  CHECK_FALSE(admitted.ready());
  blocker.open();
  CHECK(admitted.get() + visited.get() == 2);
  CHECK(rig.settled().ok == 4);
}

TEST_CASE("a borrowing call that is rejected throws, and is never handed to a handler") {
  int handled = 0;
  Rig rig(each_kind(), {.capacity = 0, .when_full = [&](bh::UnstartedJob&&) { ++handled; }});
  const Blocker blocker(rig.pool);
  CHECK_THROWS_AS(rig.pool.run(one), bh::Rejected);
  CHECK_THROWS_AS(rig.cpu.run(bh::on(rig.pool, one)), bh::Rejected);
  CHECK(handled == 0);
}

TEST_CASE("a handler gets the work with its name and context, and may run it elsewhere") {
  std::vector<bh::UnstartedJob> spilled;
  Rig rig(each_kind(), {.capacity = 0});
  const Blocker blocker(rig.pool);
  const WhenFull spill = [&](bh::UnstartedJob&& job) { spilled.push_back(std::move(job)); };
  std::string seen;
  {
    const auto guard = trace.set("a1");
    const Action work = [&] { seen = current_trace(); };
    CHECK(rig.pool.submit(work, {.name = "extra", .when_full = spill}).result().status() ==
          Status::rejected);
  }
  REQUIRE(spilled.size() == 1);
  CHECK(spilled[0].name() == "extra");
  CHECK(spilled[0].pool() == "main");
  CHECK(*trace.get(spilled[0].context()) == "a1");
  rig.db.submit(std::move(spilled[0])).get();
  CHECK(seen == "a1");
}

TEST_CASE("caller_runs runs the job on the caller, and leaves the caller's context alone") {
  Rig rig(each_kind(), {.capacity = 0, .when_full = WhenFull::caller_runs});
  const Blocker blocker(rig.pool);
  const auto caller = std::this_thread::get_id();
  const auto guard = trace.set("outer");
  const Coroutine work = [&]() -> bh::Task<int> {
    const auto inner = trace.set("inner");
    co_await bh::on(rig.db, one);
    const auto [left, right] = bh::join([] { return std::this_thread::get_id(); },
                                        [] { return std::this_thread::get_id(); });
    co_return left == caller&& right == caller;
  };
  auto future = rig.pool.submit(work);
  CHECK(future.ready());
  CHECK(future.get() == 1);
  CHECK(current_trace() == "outer");
}

TEST_CASE("caller_runs never puts blocking work on a compute worker") {
  Rig rig(Kind::blocking, {.capacity = 0, .when_full = WhenFull::caller_runs});
  const Blocker blocker(rig.pool);
  const Probe probe;
  CHECK(rig.cpu.run([&] { return rig.pool.post(probe.work()); }) == Status::rejected);
  CHECK(probe.runs() == 0);
}

TEST_CASE("caller_runs does not capture the caller of every") {
  Rig rig(each_kind(), {.capacity = 0, .when_full = WhenFull::caller_runs});
  const Blocker blocker(rig.pool);
  bh::Future<void> future;
  rig.db.run(Action([&] { future = rig.pool.every(1s, Number(one)); }));
  CHECK(rig.pool.stats().parked == 1);
  future.cancel();
  CHECK(future.result().status() == Status::cancelled);
}

TEST_CASE("drop_oldest ends the oldest job, and reports a drop that nobody would see") {
  Rig rig(each_kind(), {.capacity = 2, .when_full = WhenFull::drop_oldest});
  Blocker blocker(rig.pool);
  const Probe dropped;
  const Probe kept;
  auto first = rig.pool.submit(dropped.work());
  CHECK(rig.pool.post(dropped.work(), {.name = "second"}) == Status::ok);
  for (int i = 0; i < 2; ++i) CHECK(rig.pool.post(kept.work()) == Status::ok);
  CHECK(first.result().status() == Status::rejected);
  CHECK(dropped.closures() == 0);
  REQUIRE(rig.errors.all().size() == 1);
  CHECK(rig.errors.all()[0].job == "second");
  blocker.open();
  CHECK(rig.settled().rejected == 2);
  CHECK(dropped.runs() == 0);
  CHECK(kept.runs() == 2);
}

TEST_CASE("high priority goes first, and low priority is not starved") {
  Rig rig(each_kind());
  Blocker blocker(rig.pool);
  std::string order;
  for (const auto& [priority, mark] :
       {std::pair(bh::Priority::low, 'l'), std::pair(bh::Priority::normal, 'n'),
        std::pair(bh::Priority::high, 'h')}) {
    const Action note = [&order, mark] { order += mark; };
    for (int i = 0; i < 40; ++i) REQUIRE(rig.pool.post(note, {.priority = priority}) == Status::ok);
  }
  blocker.open();
  CHECK(rig.settled().ok == 121);
  order.resize(32);
  CHECK(std::ranges::count(order, 'h') == 24);
  CHECK(std::ranges::count(order, 'n') == 6);
  CHECK(std::ranges::count(order, 'l') == 2);
}

TEST_CASE("a job that waits longer than max_wait is shed, and one that has started is not") {
  Rig rig(each_kind(), {.max_wait = 1s});
  Blocker blocker(rig.pool);
  const Probe probe;
  auto future = rig.pool.submit(probe.work());
  rig.advance(1s);
  const bh::Result<int> result = future.result();
  CHECK(result.status() == Status::rejected);
  CHECK(mentions(result.message(), "max_wait"));
  CHECK(probe.closures() == 0);
  blocker.open();
  CHECK(rig.settled().ok == 1);
}

TEST_CASE("what a job submits to a full pool waits for room, in order, while the job goes on") {
  Rig rig(each_kind(), {.capacity = 1});
  std::vector<int> order;
  rig.pool.run(Action([&] {
    for (int i = 0; i < 4; ++i) {
      CHECK(rig.pool.post(Action([&order, i] { order.push_back(i); })) == Status::ok);
    }
    CHECK(rig.pool.stats().parked == 3);
  }));
  CHECK(rig.settled().ok == 5);
  CHECK(order == std::vector{0, 1, 2, 3});
}

TEST_CASE("past the ceiling of waiting jobs a post is refused, and on_error hears of it") {
  Rig rig(each_kind(), {.capacity = 1});
  bh::detail::Access::core(rig.pool).admission.set_ceiling(2);
  rig.pool.run(Action([&] {
    for (const Status status : {Status::ok, Status::ok, Status::ok, Status::rejected}) {
      CHECK(rig.pool.post(one) == status);
    }
  }));
  CHECK(rig.settled().ok == 4);
  REQUIRE(rig.errors.all().size() == 1);
  CHECK(mentions(rig.errors.all()[0].message, "max_waiting_jobs"));
}

TEST_CASE("a posted job whose deadline passes while it waits for room is reported") {
  Rig rig(each_kind(), {.capacity = 0});
  Blocker blocker(rig.pool);
  CHECK(rig.cpu.run([&] { return rig.pool.post(one, {.name = "late", .timeout = 1s}); }) ==
        Status::ok);
  rig.advance(1s);
  until([&] { return !rig.errors.all().empty(); });
  CHECK(rig.errors.all()[0].job == "late");
  CHECK(rig.errors.all()[0].status == Status::timed_out);
}

TEST_CASE("two full pools that feed each other do not hang") {
  bh::Runtime runtime({.cpu = {{.workers = 1, .capacity = 1}},
                       .io = {},
                       .blocking = {{.max_threads = 1, .capacity = 1}}});
  const std::array<bh::Pool*, 2> pools{&runtime.cpu(), &runtime.blocking()};
  std::latch both_full(2);
  std::latch both_tried(2);
  auto feed = [&](std::size_t own) {
    return Number([&, own] {
      CHECK(pools[own]->post(one) == Status::ok);
      both_full.arrive_and_wait();
      const Status status = pools[1 - own]->post(one);
      both_tried.arrive_and_wait();
      return status == Status::ok;
    });
  };
  auto first = pools[0]->submit(feed(0));
  auto second = pools[1]->submit(feed(1));
  CHECK(first.get() + second.get() == 2);
}

TEST_CASE("admit is rejected once every active job waits for room in its own pool") {
  Rig rig(each_kind(), {.capacity = 1, .max_active = 1});
  const Coroutine admits_two = [&]() -> bh::Task<int> {
    bh::Future<int> first = co_await rig.pool.admit(one);
    bh::Future<int> second = co_await rig.pool.admit(one);
    CHECK(mentions((co_await bh::as_result(std::move(second))).message(), "waits for room"));
    co_return co_await std::move(first);
  };
  CHECK(rig.pool.run(admits_two) == 1);
  CHECK(rig.settled().rejected == 1);
}

TEST_CASE("an awaited job starts on its waiter's permit") {
  Rig rig(each_kind(), {.max_active = 1});
  const Coroutine outer = [&]() -> bh::Task<int> {
    int sum = co_await rig.pool.submit(one);
    sum += co_await bh::on(rig.pool, one);
    sum += co_await rig.db.submit(one).then(rig.pool, [](int n) { return n; });
    co_return sum + co_await rig.pool.submit(one, {.delay = 1s});
  };
  auto future = rig.pool.submit(outer);
  rig.clock->wait_for_timers(1);
  CHECK_FALSE(future.ready());
  rig.advance(1s);
  CHECK(future.get() == 4);
  CHECK(rig.settled().ok == 5);
}

TEST_CASE("ten jobs on ten blocking threads can each get an inner job") {
  Rig rig(Kind::blocking, {.threads = 10});
  std::latch all_in(10);
  const Number outer = [&] {
    all_in.arrive_and_wait();
    return rig.pool.submit(one).get() + rig.pool.run(one);
  };
  std::vector<bh::Future<int>> futures(10);
  for (bh::Future<int>& future : futures) future = rig.pool.submit(outer);
  for (bh::Future<int>& future : futures) CHECK(future.get() == 2);
  CHECK(rig.settled().threads == 10);
}

TEST_CASE("the only thread of a blocking pool runs all that its get waits for") {
  Rig rig(Kind::blocking);
  const Coroutine awaits_more = [&]() -> bh::Task<int> {
    const int first = co_await rig.pool.submit(one);
    co_return first + co_await bh::on(rig.pool, one);
  };
  const auto add_one = [](int n) { return n + 1; };
  const Number outer = [&] {
    int sum = rig.pool.submit(awaits_more).get();
    sum += rig.pool.submit(one).then(add_one).get();
    sum += rig.cpu.submit(nap(1s)).then(rig.pool, add_one).then(add_one).get();
    sum += rig.pool.submit(one, {.delay = 1s}).get();
    return sum + rig.pool.run(one, {.delay = 1s});
  };
  auto future = rig.pool.submit(outer);
  for (int i = 0; i < 3; ++i) rig.advance(1s);
  CHECK(future.get() == 9);
  CHECK(rig.settled().threads == 1);
}

TEST_CASE("every blocking wait on a compute worker is a UsageError, ready or not") {
  Rig rig(Kind::compute);
  auto ready = rig.db.submit(one);
  REQUIRE(ready.wait_for(bh::Duration::never()));
  rig.pool.run(Action([&] {
    CHECK(mentions(misuse([&] { ready.get(); }), "co_await"));
    CHECK(mentions(misuse([&] { static_cast<void>(ready.result()); }), "co_await"));
    CHECK(mentions(misuse([&] { ready.wait_for(0s); }), "co_await"));
    CHECK(mentions(misuse([&] { rig.db.run(one); }), "co_await"));
    CHECK(mentions(misuse([&] { rig.db.wait_idle(); }), "outside the runtime"));
  }));
  CHECK(ready.get() == 1);
}

TEST_CASE("the job that would wake 100,000 waiters is not kept out by them") {
  Rig rig(each_kind());
  bh::Channel<int> channel(0);
  for (int i = 0; i < 100'000; ++i) static_cast<void>(rig.pool.post(channel.receive()));
  rig.pool.run(Action([&] { channel.close(); }));
  CHECK(rig.settled().ok == 100'001);
}

TEST_CASE("back-pressure fails no job that another awaits") {
  Rig rig(each_kind(), {.threads = 2, .capacity = 4});
  std::atomic<int> sum{0};
  const Coroutine parent = [&]() -> bh::Task<int> {
    co_return sum += co_await rig.pool.submit(one);
  };
  for (int i = 0; i < 2000; ++i) REQUIRE(rig.pool.post(parent) == Status::ok);
  CHECK(rig.settled().ok == 4000);
  CHECK(sum == 2000);
}

TEST_CASE("200,000 calls of admit can wait for room at once") {
  Rig rig(Kind::compute, {.capacity = 16, .max_active = 1000});
  const auto admit_one = [&]() -> bh::Task<> { static_cast<void>(co_await rig.pool.admit(one)); };
  std::vector<bh::Task<>> calls(200'000);
  for (bh::Task<>& call : calls) call = admit_one();
  rig.pool.run(bh::when_all(std::move(calls)));
  CHECK(rig.settled().ok == 200'001);
}

TEST_CASE("a fork of a blocking job waits for neither room nor a permit") {
  bh::Channel<int> channel(0);
  bh::Runtime runtime({.cpu = {{.workers = 1, .capacity = 1, .max_active = 1}}, .io = {}});
  for (int i = 0; i < 2; ++i) REQUIRE(runtime.cpu().post(channel.receive()) == Status::ok);
  const auto pool_name = [] { return std::string(bh::this_task::pool_name()); };
  const auto [left, right] = runtime.blocking().run([&] { return bh::join(pool_name, pool_name); });
  CHECK(left == "cpu");
  CHECK(right == "cpu");
  channel.close();
}

TEST_CASE("a pool that a bound holds still names it in the log") {
  const Kind kind = each_kind();
  const std::string wanted = kind == Kind::compute ? "max_active of 1" : "max_threads of 1";
  std::atomic<bool> is_logged{false};
  bh::Runtime runtime({.cpu = {{.workers = 1, .max_active = 1}},
                       .io = {},
                       .blocking = {{.max_threads = 1}},
                       .log =
                           [&](std::string_view line) {
                             if (mentions(line, wanted)) is_logged = true;
                           },
                       .watch = {.stall_after = 4ms}});
  bh::Pool& pool =
      kind == Kind::compute ? static_cast<bh::Pool&>(runtime.cpu()) : runtime.blocking();
  const Blocker blocker(pool);
  auto kept_out = pool.submit(one);
  until([&] { return is_logged.load(); });
  CHECK_FALSE(kept_out.ready());
}

TEST_CASE("a blocking thread whose job has ended is free for the next, whenever that comes") {
  bh::Runtime rt(
      {.cpu = {{.workers = 1}},
       .io = {},
       .blocking = {{.max_threads = 1, .capacity = 0, .when_full = bh::WhenFull::reject}}});
  for (int round = 0; round < 3000; ++round) {
    REQUIRE(rt.blocking().submit([] {}).result().status() == Status::ok);
    // Across the moment at which the thread stops lingering.
    const auto next = std::chrono::steady_clock::now() + round % 300 * 100ns;
    while (std::chrono::steady_clock::now() < next) continue;
  }
}

}  // namespace
}  // namespace test
