#include <atomic>
#include <numeric>
#include <stdexcept>

#include "tests/support/runtime.hpp"

namespace {

bh::Task<int> identity(int n) { co_return n; }

bh::Task<long> fib_task(int n) {
  if (n < 2) co_return n;
  auto [a, b] = co_await bh::when_all(fib_task(n - 1), fib_task(n - 2));
  co_return a + b;
}

bh::Task<int> chain(int depth) {
  if (depth == 0) co_return 0;  // Not with ?:, whose co_await GCC would run on either side.
  co_return 1 + co_await chain(depth - 1);
}

bh::Task<int> forked_chain(int depth) {
  if (depth == 0) {
    co_await bh::sleep_for(1ns);
    co_return 0;
  }
  auto [below, one] = co_await bh::when_all(forked_chain(depth - 1), identity(1));
  co_return below + one;
}

bh::Task<> fail(const char* message) {
  throw std::runtime_error(message);
  co_return;
}

/// Resumes its waiter on a thread of its own, as a callback-style client would.
struct OnNewThread {
  bool await_ready() const noexcept { return false; }
  void await_suspend(std::coroutine_handle<> waiter) const {
    std::thread& slot = thread;
    std::latch& done = assigned;
    slot = std::thread([waiter, &done] {
      done.wait();
      waiter.resume();
    });
    done.count_down();
  }
  int await_resume() const noexcept { return 7; }

  std::thread& thread;
  std::latch& assigned;
};

}  // namespace

TEST_CASE("when_all gives the serial answer on any number of workers") {
  for (const std::size_t count : {1, 2, 3, 16}) {
    bh::Runtime rt{test::workers(count)};
    std::vector<bh::Future<long>> futures;
    futures.reserve(8);
    for (int i = 0; i < 8; ++i) futures.push_back(rt.cpu().submit(fib_task(18)));
    for (auto& future : futures) CHECK(future.get() == 2584);
  }
}

TEST_CASE("awaiting takes bounded stack, however long the loop or deep the chain") {
  bh::Runtime rt{{.cpu = {{.workers = 2, .stack_size = 256 << 10}}}};
  CHECK(rt.run([]() -> bh::Task<long> {
    long sum = 0;
    while (sum < 1'000'000) {
      const int one = co_await identity(1);
      sum += one;
    }
    co_return sum;
  }) == 1'000'000);
  CHECK(rt.run(chain(200'000)) == 200'000);
  CHECK(rt.run(forked_chain(50'000)) == 50'000);
}

TEST_CASE("when_all of a vector keeps the order, for any length") {
  bh::Runtime rt{test::workers(3)};
  for (const int length : {0, 1, 2, 3, 7, 64, 1000}) {
    std::vector<bh::Task<int>> tasks;
    tasks.reserve(length);
    for (int i = 0; i < length; ++i) tasks.push_back(identity(i));
    std::vector<int> expected(length);
    std::iota(expected.begin(), expected.end(), 0);
    CHECK(rt.run(bh::when_all(std::move(tasks))) == expected);
  }
}

TEST_CASE("when_all takes tasks, callables and futures, with void and move-only results") {
  bh::Runtime rt;
  rt.run([&]() -> bh::Task<> {
    auto [a, b, c, d] = co_await bh::when_all(
        identity(1), [] { return std::make_unique<int>(2); },
        rt.blocking().submit([] { return 3; }), bh::sleep_for(0s));
    static_assert(std::is_same_v<decltype(d), std::monostate>);
    CHECK(a + *b + c == 6);
  });
}

TEST_CASE("children of when_all that need each other run at the same time") {
  bh::Runtime rt{{.cpu = {{.workers = 3, .idle_spin = 0s}}}};
  for (int round = 0; round < 200; ++round) {
    std::latch all(3);
    auto meet = [&] { all.arrive_and_wait(); };
    rt.run(bh::when_all(meet, meet, meet));
    CHECK(all.try_wait());
  }
}

TEST_CASE("when_all stops the siblings at the first failure, waits for them and rethrows it") {
  test::Errors errors;
  bh::Runtime rt{errors.watch(test::workers(1))};
  bh::Status sibling = bh::Status::ok;
  auto sleeper = [&]() -> bh::Task<> {
    sibling = (co_await bh::as_result(bh::sleep_for(1h))).status();
    bh::this_task::throw_if_stopped();
  };
  CHECK_THROWS_WITH(rt.run(bh::when_all(sleeper, fail("first"), bh::shield(1h, fail("second")))),
                    "first");
  CHECK(sibling == bh::Status::cancelled);
  REQUIRE(errors.all().size() == 1);
  CHECK(errors.all()[0].message == "second");
}

TEST_CASE("the closure of a coroutine lambda lives as long as the coroutine") {
  bh::Runtime rt{test::workers(2)};
  auto shared = std::make_shared<int>(5);
  auto future = rt.cpu().submit([shared]() -> bh::Task<int> {
    co_await bh::yield();
    co_return *shared;
  });
  CHECK(future.get() == 5);
  CHECK(shared.use_count() == 1);
}

TEST_CASE("a task that awaits a foreign awaitable resumes in its own pool") {
  bh::Runtime rt{test::workers(1)};
  std::thread foreign;
  std::latch assigned(1);
  const auto worker = rt.run([] { return std::this_thread::get_id(); });
  const auto [value, where] = rt.run([&]() -> bh::Task<std::pair<int, std::thread::id>> {
    const int got = co_await OnNewThread{foreign, assigned};
    co_return std::pair(got, std::this_thread::get_id());
  });
  foreign.join();
  CHECK(value == 7);
  CHECK(where == worker);
}

TEST_CASE("awaiting a task twice is a UsageError") {
  bh::Runtime rt{test::workers(1)};
  auto twice = []() -> bh::Task<> {
    bh::Task<int> task = identity(1);
    co_await task;
    co_await task;
  };
  CHECK_THROWS_AS(rt.run(twice), bh::UsageError);
}

TEST_CASE("a chain of a million tasks is destroyed on a bounded stack, run or not, on any thread") {
  constexpr long length = 1'000'000;
  const auto token = std::make_shared<int>();
  const auto chain = [&] {
    bh::Task<long> task = [](std::shared_ptr<int>) -> bh::Task<long> { co_return 0; }(token);
    for (long i = 0; i < length; ++i) {
      task = [](bh::Task<long> before) -> bh::Task<long> {
        co_return 1 + co_await before;
      }(std::move(task));
    }
    return task;
  };
  bh::Runtime rt(test::workers(1));
  static_cast<void>(chain());
  rt.run([&] { static_cast<void>(chain()); });
  CHECK(rt.run(chain()) == length);
  CHECK(token.use_count() == 1);
}
