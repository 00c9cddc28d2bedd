#include <algorithm>
#include <atomic>
#include <limits>
#include <random>
#include <stdexcept>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

TEST_CASE("parallel_for visits each index once, by index or by chunk") {
  std::mt19937_64 random(test::seed());
  for (const std::size_t count : {1, 2, 5}) {
    bh::Runtime rt{test::workers(count)};
    for (const std::size_t length : {0UL, 1UL, 2UL, 63UL, 1000UL, 1 + random() % 200'000}) {
      std::vector<int> visits(length);
      rt.run([&] {
        bh::parallel_for(0, length, [&](std::size_t i) { ++visits[i]; });
        bh::parallel_for(0, length, [&](std::size_t begin, std::size_t end) {
          for (std::size_t i = begin; i < end; ++i) visits[i] += 2;
        });
      });
      CHECK(static_cast<std::size_t>(std::ranges::count(visits, 3)) == length);
    }
  }
}

TEST_CASE("loops take negative, reversed and extreme bounds") {
  bh::Runtime rt{test::workers(2)};
  rt.run([] {
    CHECK(bh::parallel_reduce(-5, 3, 0, [](int i) { return i; }, std::plus()) == -12);
    CHECK(bh::parallel_reduce(9, 3, 0, [](int) { return 1; }, std::plus()) == 0);
    const auto count = [](auto first, auto last) {
      return bh::parallel_reduce(first, last, 0, [](std::size_t) { return 1; }, std::plus());
    };
    CHECK(count(std::size_t{0}, -1) == 0);
    CHECK_THROWS_AS(count(-1, std::size_t{5}), bh::UsageError);
    bh::parallel_for(std::size_t{0}, -1, [](std::size_t) { throw std::logic_error("ran"); });
    using Limits = std::numeric_limits<int>;
    auto width = [](int begin, int end) { return long{end} - begin; };
    CHECK(bh::parallel_reduce(Limits::min(), Limits::max(), 0L, width, std::plus()) == 4294967295);
  });
}

TEST_CASE("iterations that need each other run at the same time") {
  bh::Runtime rt{test::workers(6)};
  for (int round = 0; round < 50; ++round) {
    std::latch all(6);
    rt.run([&] { bh::parallel_for(0, 6, [&](int) { all.arrive_and_wait(); }); });
    CHECK(all.try_wait());
  }
}

TEST_CASE("parallel_reduce keeps the order of its operands") {
  bh::Runtime rt{test::workers(4)};
  auto word = [](int i) { return std::to_string(i) + ' '; };
  std::string expected;
  for (int i = 0; i < 5000; ++i) expected += word(i);
  CHECK(rt.run([&] { return bh::parallel_reduce(0, 5000, std::string(), word, std::plus()); }) ==
        expected);
}

TEST_CASE("the deterministic reduction gives the same bits on any number of workers") {
  std::mt19937_64 random(test::seed());
  std::vector<float> values(100'000);
  for (float& value : values) value = std::uniform_real_distribution<float>(-1e6, 1e6)(random);
  auto sum = [&] {
    return bh::parallel_reduce(
        bh::deterministic, 0, values.size(), 0.0F, [&](std::size_t i) { return values[i]; },
        std::plus());
  };
  const float first = bh::Runtime{test::workers(1)}.run(sum);
  for (const std::size_t count : {2, 3, 7})
    CHECK(bh::Runtime{test::workers(count)}.run(sum) == first);
}

TEST_CASE("a failure ends a loop early and reaches the caller") {
  bh::Runtime rt{test::workers(1)};
  std::size_t visited = 0;
  auto body = [&](std::size_t i) {
    ++visited;
    if (i == 100) throw std::runtime_error("bad item");
  };
  CHECK_THROWS_WITH(rt.run([&] { bh::parallel_for(0, std::size_t{1} << 40, body); }), "bad item");
  CHECK(visited == 101);
}

TEST_CASE("a cancel ends a loop between chunks") {
  bh::Runtime rt{test::workers(2)};
  std::atomic<bool> started = false;
  auto endless = rt.cpu().submit(
      [&] { bh::parallel_for(0, std::size_t{1} << 60, [&](std::size_t) { started = true; }); });
  test::until([&] { return started.load(); });
  endless.cancel();
  CHECK(endless.result().status() == bh::Status::cancelled);
}

TEST_CASE("WorkerLocal makes one value for each worker that asks") {
  bh::Runtime rt{test::workers(4)};
  bh::WorkerLocal<long> sums;
  CHECK(sums.size() == 0);
  std::latch all(4);
  rt.run([&] {
    bh::parallel_for(0, 4, [&](int) {
      sums.local() += 1;
      all.arrive_and_wait();
    });
    bh::parallel_for(0, 10'000, [&](int i) { sums.local() += i; });
  });
  CHECK(sums.size() == 4);
  long total = 0;
  for (const long sum : sums) total += sum;
  CHECK(total == 4 + 49'995'000);
}
