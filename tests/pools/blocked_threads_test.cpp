// Threads of a blocking pool that wait for work which needs that same pool.

#include <algorithm>

#include "tests/pools/rig.hpp"

namespace test {
namespace {

/// Runs `body` as a job on each thread of the pool at once, and adds up the values.
int on_every_thread(bh::Pool& pool, std::ptrdiff_t threads, const Number& body) {
  std::latch all_in(threads);
  std::vector<bh::Future<int>> futures(static_cast<std::size_t>(threads));
  for (bh::Future<int>& future : futures) {
    future = pool.submit(Number([&] {
      all_in.arrive_and_wait();
      return body();
    }));
  }
  int sum = 0;
  for (bh::Future<int>& future : futures) sum += future.get();
  return sum;
}

bool is_any_job_waiting_on(const bh::Runtime& runtime, std::string_view part) {
  return std::ranges::any_of(runtime.dump().jobs, [&](const bh::JobInfo& job) {
    return std::ranges::any_of(job.waits_on,
                               [&](const auto& wait) { return mentions(wait, part); });
  });
}

TEST_CASE("a blocked thread serves what its callee sends back, however that is done") {
  Rig rig(Kind::blocking, {.threads = 3, .capacity = 3, .max_active = 3});
  const Coroutine suspends = []() -> bh::Task<int> {
    co_await bh::yield();
    co_return 1;
  };
  const std::vector<Coroutine> callees{
      [&] { return bh::on(rig.pool, one); },
      [&] { return bh::on(rig.pool, suspends); },
      [&]() -> bh::Task<int> { co_return co_await rig.pool.submit(one); },
      [&] { return bh::shield(1h, bh::on(rig.pool, one)); },
      [&] { return bh::on(rig.db, Number([&] { return rig.pool.run(one); })); },
      [&] {
        const Number inner = [&] { return rig.pool.run(one); };
        return bh::on(rig.db, Number([&rig, inner] { return rig.db.run(inner); }));
      },
      [&]() -> bh::Task<int> {
        co_return co_await rig.db.submit(one).then(rig.pool, [](int n) { return n; });
      },
      [&]() -> bh::Task<int> {
        const auto results = co_await bh::submit_batch(rig.pool, std::vector<Number>(20, one));
        co_return results.back().value();
      },
  };
  for (const Coroutine& callee : callees) {
    CHECK(on_every_thread(rig.pool, 3, [&] { return rig.cpu.run(callee); }) == 3);
    CHECK(on_every_thread(rig.pool, 3, [&] { return rig.cpu.submit(callee).get(); }) == 3);
  }
  CHECK(rig.settled().rejected == 0);
}

TEST_CASE("a thread that blocks late still finds what its callee is waiting for") {
  Rig rig(Kind::blocking);
  Coroutine callee;
  bool cancels = false;
  SUBCASE("plainly") {
    callee = [&] { return bh::on(rig.pool, one, {.name = "back"}); };
  }
  SUBCASE("under a shield") {
    callee = [&] { return bh::shield(1h, bh::on(rig.pool, one, {.name = "back"})); };
  }
  SUBCASE("under a shield, in a job that has been cancelled") {
    callee = [&] { return bh::shield(1h, bh::on(rig.pool, one, {.name = "back"})); };
    cancels = true;
  }
  CHECK(rig.pool.run(Number([&] {
    auto future = rig.cpu.submit(callee);
    until([&] { return rig.pool.stats().queued == 1; });
    rig.cpu.run(one);  // The callee has suspended.
    if (cancels) future.cancel();
    return future.get();
  })) == 1);
}

TEST_CASE("a blocked thread resumes the coroutine that it waits for") {
  Rig rig(Kind::blocking);
  bh::Channel<int> channel(1);
  auto received = rig.pool.submit(channel.receive());
  until([&] { return is_any_job_waiting_on(rig.runtime, "channel"); });
  CHECK(rig.pool.run(Number([&] {
    CHECK(channel.try_send(7));
    return *received.get();
  })) == 7);
}

TEST_CASE("a deadline frees the threads of a pool that all wait for its operations") {
  Rig rig(Kind::blocking);
  bh::Channel<int> channel(0);
  auto received = rig.pool.submit(channel.receive(), {.timeout = 1s});
  until([&] { return is_any_job_waiting_on(rig.runtime, "channel"); });
  auto waiter = rig.pool.submit([&] { return received.result().status(); });
  until([&] { return is_any_job_waiting_on(rig.runtime, "in pool"); });
  rig.advance(1s);
  CHECK(waiter.get() == Status::timed_out);
}

TEST_CASE("a callee can admit more jobs than the blocked thread's pool has room for") {
  Rig rig(Kind::blocking, {.capacity = 2});
  const Coroutine callee = [&]() -> bh::Task<int> {
    std::vector<bh::Future<int>> futures(10);
    for (bh::Future<int>& future : futures) future = co_await rig.pool.admit(one);
    co_return static_cast<int>((co_await bh::all(std::move(futures))).size());
  };
  CHECK(rig.pool.run(Number([&] { return rig.cpu.run(callee); })) == 10);
}

TEST_CASE("a job with a deadline gets a stand-in, so that its waiter goes on in time") {
  Rig rig(Kind::blocking);
  std::latch hung(1);
  std::latch released(1);
  const Action hangs = [&] {
    hung.count_down();
    released.wait();
  };
  auto waiter = rig.pool.submit([&] {
    CHECK(rig.pool.submit(one, {.timeout = 1h}).get() == 1);
    return rig.pool.submit(hangs, {.timeout = 1s}).result().status();
  });
  hung.wait();
  rig.advance(1s);
  CHECK(waiter.get() == Status::timed_out);
  released.count_down();
  rig.settled();
  until([&] { return rig.pool.stats().threads == 1; });
}

TEST_CASE("a thread has one stand-in at a time, however many timed jobs it waits for") {
  Rig rig(Kind::blocking);
  std::atomic<int> inside{0};
  const Number item = [&] {
    const int others = inside++;
    rig.cpu.run(one);
    --inside;
    return others;
  };
  const auto overlaps = rig.pool.run(Number([&] {
    int sum = 0;
    for (const auto& result :
         bh::submit_batch(rig.pool, std::vector<Number>(50, item), {.timeout = 1h}).get()) {
      sum += result.value();
    }
    return sum;
  }));
  CHECK(overlaps == 0);
}

TEST_CASE("a cancel reaches the job that its waiter's thread is running") {
  Rig rig(Kind::blocking);
  std::latch begun(1);
  const Action polls = [&] {
    begun.count_down();
    until(bh::this_task::stop_requested);
    bh::this_task::throw_if_stopped();
  };
  auto waiter = rig.pool.submit(Action([&] { rig.pool.submit(polls).get(); }));
  begun.wait();
  waiter.cancel();
  CHECK(waiter.result().status() == Status::cancelled);
}

TEST_CASE("blocking pools whose threads all wait for each other's jobs go on") {
  bh::Runtime runtime({.cpu = {},
                       .io = {},
                       .blocking = {{.name = "a", .max_threads = 2},
                                    {.name = "b", .max_threads = 2},
                                    {.name = "c", .max_threads = 2}}});
  const std::array pools{&runtime.blocking("a"), &runtime.blocking("b"), &runtime.blocking("c")};
  for (const std::size_t circle : {2, 3}) {
    for (int round = 0; round < 50; ++round) {
      std::latch all_in(static_cast<std::ptrdiff_t>(2 * circle));
      std::vector<bh::Future<int>> futures;
      for (std::size_t i = 0; i < 2 * circle; ++i) {
        bh::Pool& next = *pools[(i + 1) % circle];
        futures.push_back(pools[i % circle]->submit(Number([&all_in, &next, round] {
          all_in.arrive_and_wait();
          return round % 2 == 0 ? next.run(one) : next.submit(one).get();
        })));
      }
      for (bh::Future<int>& future : futures) REQUIRE(future.get() == 1);
    }
  }
}

TEST_CASE("a pool whose threads wait for a slow one, in no circle, keeps to max_threads") {
  Rig rig(Kind::blocking);
  Blocker blocker(rig.cpu);
  auto first = rig.pool.submit(Number([&] { return rig.cpu.run(one); }));
  auto second = rig.db.submit(Number([&] { return rig.pool.run(one, {.name = "behind"}); }));
  until([&] { return is_any_job_waiting_on(rig.runtime, "behind"); });
  CHECK(rig.pool.stats().threads == 1);
  CHECK(rig.pool.stats().queued == 1);
  blocker.open();
  CHECK(first.get() + second.get() == 2);
}

TEST_CASE("calls back to a pool that can serve them are no circle") {
  Rig rig(Kind::blocking);
  const Number calls_back = [&] { return rig.pool.run(nap(1s)); };
  auto waiter = rig.pool.submit(Number([&] {
    return static_cast<int>(bh::submit_batch(rig.db, std::vector(12, calls_back)).get().size());
  }));
  for (int wave = 0; wave < 3; ++wave) {
    rig.clock->wait_for_timers(4);
    until([&] { return rig.db.stats().queued == 8U - 4 * wave; });
    CHECK(rig.db.stats().threads == 4);
    rig.clock->advance(1s);
  }
  CHECK(waiter.get() == 12);
}

TEST_CASE("a circle may lead through a wait for room") {
  Rig rig(Kind::blocking, {.capacity = 0});
  bh::BlockingPoolConfig one_thread = rig.db.config();
  one_thread.max_threads = 1;
  rig.db.reconfigure(one_thread);
  std::latch all_in(2);
  const Coroutine admits = [&]() -> bh::Task<int> {
    bh::Future<int> admitted = co_await rig.pool.admit(one);
    co_return co_await std::move(admitted);
  };
  auto first = rig.db.submit(Number([&] {
    all_in.arrive_and_wait();
    return rig.cpu.run(admits);
  }));
  auto second = rig.pool.submit(Number([&] {
    all_in.arrive_and_wait();
    return rig.db.run(one);
  }));
  CHECK(first.get() + second.get() == 2);
}

TEST_CASE("a thread runs no guest that a wait_for on the way may leave behind") {
  Rig rig(Kind::blocking);
  std::latch begun(1);
  std::latch released(1);
  bh::Future<void> slow;
  const Action polls = [&] {
    slow = rig.pool.submit(Action([&] {
      begun.count_down();
      released.wait();
    }));
    while (!begun.try_wait()) CHECK_FALSE(slow.wait_for(1ms));
  };
  rig.pool.run(Action([&] {
    rig.db.run(polls);
    released.count_down();
  }));
  slow.get();
}

TEST_CASE("a thread runs no guest that a timeout behind a continuation may leave behind") {
  Rig rig(Kind::blocking);
  std::latch begun(1);
  std::latch released(1);
  auto waiter = rig.pool.submit([&] {
    auto slow = rig.pool.submit(Action([&] {
      begun.count_down();
      released.wait();
    }));
    auto timed = rig.cpu.submit(forever()).timeout(1s).then([](int n) { return n; });
    return bh::all(std::move(slow), std::move(timed)).result().status();
  });
  begun.wait();
  rig.clock->advance(1s);
  CHECK(waiter.get() == Status::timed_out);
  released.count_down();
  rig.settled();
}

TEST_CASE("a wait for deeply nested waits of another pool costs little") {
  Rig rig(Kind::blocking);
  std::latch is_deep(1);
  std::latch released(1);
  const std::function<int(int)> nest = [&](int depth) {
    if (depth != 0) return 1 + rig.pool.submit(Number([&] { return nest(depth - 1); })).get();
    is_deep.count_down();
    released.wait();
    return 0;
  };
  auto nested = rig.pool.submit(Number([&] { return nest(100); }));
  is_deep.wait();
  CHECK_FALSE(rig.db.run([&] { return nested.wait_for(1ms); }));
  released.count_down();
  CHECK(nested.get() == 100);
}

TEST_CASE("a fallback does not wait for the job that hangs on the stand-in") {
  Rig rig(Kind::blocking);
  std::latch hung(1);
  std::latch released(1);
  const Number hangs = [&] {
    hung.count_down();
    released.wait();
    return 0;
  };
  const auto fallback = [](const bh::Result<int>&) { return 5; };
  const Coroutine races = [&]() -> bh::Task<int> {
    co_await bh::when_any(rig.pool.submit(hangs), bh::sleep_for(1s));
    co_return 5;
  };
  Number waiter;
  SUBCASE("after a timeout") {
    waiter = [&] { return rig.pool.submit(hangs, {.timeout = 1s}).recover(fallback).get(); };
  }
  SUBCASE("after a lost race in another pool") {
    waiter = [&] { return rig.cpu.run(races); };
  }
  auto future = rig.pool.submit(waiter);
  hung.wait();
  rig.advance(1s);
  CHECK(future.get() == 5);
  released.count_down();
  rig.settled();
}

TEST_CASE("a job's callee goes to its own thread, not to a busy one that waits for that job") {
  Rig rig(Kind::blocking, {.threads = 2});
  const Coroutine calls_back = [&]() -> bh::Task<int> {
    co_await bh::sleep_for(1s);
    co_return co_await bh::on(rig.pool, one);
  };
  std::latch is_busy(1);
  std::latch first_is_done(1);
  auto first = rig.pool.submit(Number([&] {
    const int value = rig.cpu.run(calls_back);
    first_is_done.count_down();
    return value;
  }));
  rig.clock->wait_for_timers(1);
  auto both = rig.pool.submit(Action([&] {
    auto second = rig.pool.submit(Action([&] {
      is_busy.count_down();
      first_is_done.wait();
    }));
    bh::all(std::move(first), std::move(second)).get();
  }));
  is_busy.wait();
  rig.advance(1s);
  CHECK(both.result().ok());
}

TEST_CASE("threads that are each other's guests, again and again, serve the innermost call") {
  bh::Runtime runtime(
      {.cpu = {},
       .io = {},
       .blocking = {{.name = "even", .max_threads = 1}, {.name = "odd", .max_threads = 1}}});
  const Coroutine resumes = []() -> bh::Task<int> {
    co_await bh::yield();
    co_return 0;
  };
  const std::function<int(int)> hop = [&](int left) {
    bh::Pool& pool = runtime.blocking(left % 2 == 0 ? "even" : "odd");
    return left == 0 ? pool.run(resumes) : 1 + pool.run(Number([&] { return hop(left - 1); }));
  };
  for (int hops = 0; hops < 12; ++hops) CHECK(hop(hops) == hops);
}

TEST_CASE("on_error may wait for the pool whose thread reports a dropped future") {
  std::latch dropped(1);
  std::latch handled(1);
  bh::BlockingPool* pool = nullptr;
  const auto on_error = [&](const bh::ErrorReport&) {
    CHECK(pool->run(one) == 1);
    CHECK(pool->submit(one).then([](int n) { return n + 1; }).get() == 2);
    handled.count_down();
  };
  bh::Runtime runtime({.cpu = {}, .io = {}, .on_error = on_error});
  pool = &runtime.blocking();
  auto fails = pool->submit(Number([&] {
    dropped.wait();
    return boom();
  }));
  SUBCASE("alone") { fails = {}; }
  SUBCASE("at the end of a chain") {
    fails.then([](int n) { return n; });
  }
  dropped.count_down();
  handled.wait();
}

TEST_CASE("a thread that polls with wait_for does not starve the job") {
  Rig rig(Kind::blocking);
  CHECK(rig.pool.run(Number([&] {
    auto child = rig.pool.submit(one);
    while (!child.wait_for(1ms)) continue;
    return child.get();
  })) == 1);
}

TEST_CASE("waits nest deeper than one thread's stack") {
  bh::Runtime runtime(
      {.cpu = {}, .io = {}, .blocking = {{.max_threads = 1, .stack_size = std::size_t{1} << 20}}});
  const std::function<int(int)> nest = [&](int depth) {
    return depth == 0 ? 0 : 1 + runtime.blocking().submit([&] { return nest(depth - 1); }).get();
  };
  CHECK(nest(5000) == 5000);
}

TEST_CASE("a stopped waiter still serves the guest that its callee's thread is running") {
  Rig rig(Kind::blocking);
  const Blocker others(rig.db, 3);
  std::latch begun(1);
  const Number calls_back = [&] {
    begun.count_down();
    // The waiter listens for no stop any more, and so has begun its second wait.
    until([&] {
      return std::ranges::any_of(rig.runtime.dump().jobs, [](const bh::JobInfo& job) {
        return job.pool == "main" && job.stop != Status::ok && !job.waits_on.empty();
      });
    });
    return rig.pool.run(one);
  };
  const Number callee = [&] { return rig.db.submit(bh::shield(1h, calls_back)).get(); };
  auto waiter = rig.pool.submit(Number([&] { return rig.db.run(callee); }));
  begun.wait();
  waiter.cancel();
  CHECK(waiter.get() == 1);
}

}  // namespace
}  // namespace test
