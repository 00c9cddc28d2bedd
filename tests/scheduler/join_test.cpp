#include <atomic>
#include <functional>
#include <mutex>
#include <stdexcept>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

long fib(int n) {
  if (n < 2) return n;
  auto [a, b] = bh::join([=] { return fib(n - 1); }, [=] { return fib(n - 2); });
  return a + b;
}

std::uint64_t mix(std::uint64_t x) { return (x ^ x >> 29) * 0x9e3779b97f4a7c15 + 1; }

/// A lopsided tree whose value depends on the order of its branches.
template <bool Parallel>
std::uint64_t tree(std::uint64_t key, int depth) {
  if (depth == 0 || (key >> 40) % 8 == 0) return key;
  auto left = [=] { return tree<Parallel>(mix(key), depth - 1); };
  auto right = [=] { return tree<Parallel>(mix(key + 1), depth - 1); };
  if constexpr (Parallel) {
    auto [a, b] = bh::join(left, right);
    return mix(a) + b;
  } else {
    return mix(left()) + right();
  }
}

}  // namespace

TEST_CASE("join gives the serial answer on any number of workers") {
  for (const std::size_t count : {1, 2, 3, 8, 40}) {
    bh::Runtime rt{test::workers(count)};
    CHECK(rt.run([] { return fib(22); }) == 17711);
    for (std::uint64_t key = test::seed(); key != test::seed() + 10; ++key) {
      CHECK(rt.run([&] { return tree<true>(mix(key), 14); }) == tree<false>(mix(key), 14));
    }
  }
}

TEST_CASE("join takes many branches, void, and move-only closures and results") {
  bh::Runtime rt{test::workers(2)};
  rt.run([] {
    int touched = 0;
    auto [a, b, c, d] =
        bh::join([p = std::make_unique<int>(1)]() mutable { return std::move(p); },
                 [&] { ++touched; }, [] { return std::string("c"); }, [] { return 4.5; });
    static_assert(std::is_same_v<decltype(b), std::monostate>);
    CHECK(*a == 1);
    CHECK(touched == 1);
    CHECK(c == "c");
    CHECK(d == 4.5);
  });
}

TEST_CASE("a named branch is called itself, not a copy of it") {
  bh::Runtime rt{test::workers(2)};
  auto counter = [n = 0]() mutable { return ++n; };
  rt.run([&] { bh::join([] {}, counter); });
  CHECK(counter() == 2);
}

TEST_CASE("branches that need each other run at the same time, even if the workers slept") {
  bh::Runtime rt{{.cpu = {{.workers = 4, .idle_spin = 0s}}}};
  for (int round = 0; round < 200; ++round) {
    std::latch all(4);
    auto meet = [&] { all.arrive_and_wait(); };
    rt.run([&] {
      fib(round % 10);
      bh::join(meet, meet, meet, meet);
    });
    CHECK(all.try_wait());
  }
}

TEST_CASE("a branch that never forks again hides none of the forks below it") {
  bh::Runtime rt{test::workers(2)};
  for (int round = 0; round < 20; ++round) {
    constexpr int depth = 40;
    std::latch others(depth);
    // With the other worker busy, nobody asks for these forks as they are pushed.
    test::Blocker blocker(rt.cpu());
    std::function<void(int)> descend = [&](int left) {
      if (left != 0)
        return void(bh::join([&] { descend(left - 1); }, [&] { others.count_down(); }));
      blocker.open();
      others.wait();
    };
    rt.run([&] { descend(depth); });
    CHECK(others.try_wait());
  }
}

TEST_CASE("a joiner helps with work that its thief's thief has forked") {
  bh::Runtime rt{{.cpu = {{.workers = 3, .idle_spin = 0s}}}};
  for (int round = 0; round < 100; ++round) {
    std::latch second_steal(1);
    std::latch all(3);
    auto wait = [&] { second_steal.wait(); };
    auto meet = [&] { all.arrive_and_wait(); };
    auto innermost = [&] {
      second_steal.count_down();
      bh::join(meet, meet, meet);
    };
    rt.run([&] { bh::join(wait, [&] { bh::join(wait, innermost); }); });
    CHECK(all.try_wait());
  }
}

TEST_CASE("join runs every branch, throws the leftmost failure and reports the other") {
  for (const bool stolen : {false, true}) {
    test::Errors errors;
    bh::Runtime rt{errors.watch(test::workers(stolen ? 2 : 1))};
    std::latch right_ran(stolen ? 1 : 0);
    std::atomic<int> ran = 0;
    auto left = [&] {
      right_ran.wait();
      throw std::runtime_error("left");
    };
    auto right = [&] {
      if (stolen) right_ran.count_down();
      throw std::runtime_error("right");
    };
    CHECK_THROWS_WITH(rt.run([&] { bh::join(left, right, [&] { ++ran; }); }), "left");
    CHECK(ran == 1);
    REQUIRE(errors.all().size() == 1);
    CHECK(errors.all()[0].message == "right");
  }
}

TEST_CASE("a mutex may be held across a join, because a joiner runs only its own forks") {
  bh::Runtime rt{test::workers(4)};
  std::mutex shared;
  long total = 0;
  for (int i = 0; i < 300; ++i) {
    REQUIRE(rt.cpu().post([&] {
      fib(8);
      const std::lock_guard locked(shared);
      total += fib(12);
    }) == bh::Status::ok);
  }
  rt.cpu().wait_idle();
  CHECK(total == 300L * 144);
}

TEST_CASE("many queued jobs that each join do not pile up on small stacks") {
  bh::Runtime rt{{.cpu = {{.workers = 3, .capacity = 100'000, .stack_size = 256 << 10}}}};
  std::atomic<long> total = 0;
  test::Blocker blocker(rt.cpu(), 3);
  for (int i = 0; i < 100'000; ++i)
    REQUIRE(rt.cpu().post([&] { total += fib(3); }) == bh::Status::ok);
  blocker.open();
  rt.cpu().wait_idle();
  CHECK(total == 200'000);
}

TEST_CASE("forks nested deeper than the deque's first ring all run") {
  bh::Runtime rt{{.cpu = {{.workers = 2, .stack_size = 64 << 20}}}};
  std::atomic<int> leaves = 0;
  std::function<void(int)> descend = [&](int depth) {
    if (depth > 0) bh::join([&] { descend(depth - 1); }, [&] { ++leaves; });
  };
  rt.run([&] { descend(3000); });
  CHECK(leaves == 3000);
}

TEST_CASE("join outside any job points to run") {
  CHECK_THROWS_WITH_AS(fib(3), doctest::Contains("runtime.run("), bh::UsageError);
}

TEST_CASE("join in a blocking job goes to the first compute pool") {
  bh::Runtime rt;
  auto where = [] { return std::string(bh::this_task::pool_name()); };
  CHECK(rt.blocking().run([&] { return bh::join(where, where); }) == std::tuple("cpu", "cpu"));
}
