// Loops with bodies and accumulators of every kind.

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <numeric>
#include <random>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

using Chunks = std::vector<std::pair<int, int>>;

Chunks one_chunk(int begin, int end) { return {{begin, end}}; }

Chunks concatenate(Chunks all, const Chunks& later) {
  all.insert(all.end(), later.begin(), later.end());
  return all;
}

void check_chunks(const Chunks& chunks, int first, int last, bh::LoopOptions options) {
  int next = first;
  for (const auto& [begin, end] : chunks) {
    const auto size = static_cast<std::size_t>(end - begin);
    const bool has_choice = chunks.size() > 1 && options.max_grain >= 2 * options.min_grain - 1;
    REQUIRE(std::exchange(next, end) == begin);
    REQUIRE(static_cast<std::size_t>(begin - first) % options.min_grain == 0);
    REQUIRE(size <= options.max_grain);
    REQUIRE(size >= (end != last || has_choice ? options.min_grain : 1));
  }
  REQUIRE(next == last);
}

TEST_CASE("chunks cover the range in order, within min_grain and max_grain") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt{test::workers(3)};
  for (int trial = 0; trial < 400; ++trial) {
    const int first = static_cast<int>(random() % 100) - 50;
    const int last = first + static_cast<int>(random() % (trial % 2 == 0 ? 200 : 20'000));
    bh::LoopOptions options{.min_grain = 1 + random() % 70};
    if (trial % 3 != 0)
      options.max_grain = options.min_grain + random() % (trial % 3 == 1 ? 3 : 300);
    CAPTURE(last - first);
    CAPTURE(options.min_grain);
    CAPTURE(options.max_grain);
    const auto [adaptive, fixed] = rt.run([&] {
      return std::pair(bh::parallel_reduce(first, last, Chunks(), one_chunk, concatenate, options),
                       bh::parallel_reduce(bh::deterministic, first, last, Chunks(), one_chunk,
                                           concatenate, options));
    });
    check_chunks(adaptive, first, last, options);
    check_chunks(fixed, first, last, options);
  }
}

TEST_CASE("with a max_grain of 1, an item may wait for its neighbour") {
  bh::Runtime{test::workers(2)}.run([] {
    std::latch next_ran(1);
    const auto item = [&](int i) {
      if (i == 300) next_ran.wait();
      if (i == 301) next_ran.count_down();
      return 1;
    };
    CHECK(bh::parallel_reduce(bh::deterministic, 0, 1000, 0, item, std::plus(), {.max_grain = 1}) ==
          1000);
  });
}

TEST_CASE("grains that contradict each other are refused, and huge ones make one chunk") {
  bh::Runtime rt{test::workers(2)};
  const auto chunks = [&](bh::LoopOptions options) {
    return rt.run(
        [&] { return bh::parallel_reduce(0, 99, Chunks(), one_chunk, concatenate, options); });
  };
  CHECK_THROWS_WITH_AS(chunks({.min_grain = 8, .max_grain = 7}),
                       doctest::Contains("max_grain of 7"), bh::UsageError);
  CHECK_THROWS_AS(chunks({.max_grain = 0}), bh::UsageError);
  CHECK(chunks({.min_grain = ~std::size_t{0}}) == Chunks{{0, 99}});
  CHECK(chunks({.min_grain = 0, .max_grain = 1}).size() == 99);
}

TEST_CASE("parallel_fold agrees with a serial fold, with an accumulator for each steal") {
  std::mt19937_64 random(test::seed());
  for (const std::size_t workers : {1, 4}) {
    bh::Runtime rt{test::workers(workers)};
    for (int trial = 0; trial < 40; ++trial) {
      std::vector<int> expected(trial < 4 ? trial : random() % 50'000);
      std::iota(expected.begin(), expected.end(), 0);
      using List = std::unique_ptr<std::vector<int>>;
      std::atomic<int> made = 0;
      const auto make = [&] { return ++made, std::make_unique<std::vector<int>>(); };
      const auto merge = [](auto& list, auto& later) {
        list->insert(list->end(), later->begin(), later->end());
      };
      const int length = static_cast<int>(expected.size());
      rt.run([&] {
        const auto by_item = [](List& list, int i) { list->push_back(i); };
        const auto by_chunk = [](List& list, int begin, int end) {
          while (begin != end) list->push_back(begin++);
        };
        REQUIRE(*bh::parallel_fold(0, length, make, by_item, merge) == expected);
        REQUIRE(*bh::parallel_fold(0, length, make, by_chunk, merge) == expected);
      });
      if (workers == 1) CHECK(made == 2);
    }
  }
}

TEST_CASE("a reduction takes sums that cannot be copied") {
  bh::Runtime rt{test::workers(3)};
  using Box = std::unique_ptr<int>;
  const auto box = [](int i) { return std::make_unique<int>(i); };
  const auto larger = [](Box a, Box b) {
    return !a || (b && *b > *a) ? std::move(b) : std::move(a);
  };
  const auto boxed = [&](int i) {
    std::vector<Box> one;
    one.push_back(box(i));
    return one;
  };
  const auto append = [](std::vector<Box> all, std::vector<Box> later) {
    std::ranges::move(later, std::back_inserter(all));
    return all;
  };
  rt.run([&] {
    CHECK(*bh::parallel_reduce(0, 10'000, Box(), box, larger) == 9999);
    CHECK(*bh::parallel_reduce(bh::deterministic, 0, 10'000, Box(), box, larger) == 9999);
    CHECK(*bh::parallel_reduce(0, 0, box(-1), box, larger) == -1);
    CHECK(*bh::parallel_reduce(0, 500, std::vector<Box>(), boxed, append).at(499) == 499);
  });
}

TEST_CASE("a reduction takes chunks' sums that cannot be assigned") {
  struct Count {
    const int value;
  };
  const auto count = [](int begin, int end) { return Count{end - begin}; };
  const auto add = [](Count one, Count other) { return Count{one.value + other.value}; };
  bh::Runtime{test::workers(3)}.run([&] {
    CHECK(bh::parallel_reduce(0, 9999, Count{0}, count, add).value == 9999);
    CHECK(bh::parallel_reduce(bh::deterministic, 0, 9999, Count{0}, count, add).value == 9999);
  });
}

TEST_CASE("a long sum of floats keeps its precision") {
  const auto sum = [] {
    return bh::parallel_reduce(0, 20'000'000, 0.0F, [](int) { return 0.1F; }, std::plus());
  };
  CHECK(bh::Runtime{test::workers(1)}.run(sum) == doctest::Approx(2e6).epsilon(1e-3));
}

TEST_CASE("the stack does not grow with the length of a loop whose body and sum are large") {
  using Table = std::array<std::uint32_t, 16 << 10>;
  bh::Runtime rt{{.cpu = {{.workers = 2, .stack_size = 40 * sizeof(Table)}}}};
  const auto tally = [](long begin, long end) {
    Table table{};
    table[0] = static_cast<std::uint32_t>((end - begin) % 1000);
    return table;
  };
  const auto add = [](Table sum, const Table& more) {
    sum[0] = (sum[0] + more[0]) % 1000;
    return sum;
  };
  CHECK(rt.run([&] { return bh::parallel_reduce(0, 1L << 34, Table{}, tally, add)[0]; }) == 184);
}

TEST_CASE("a slow item among cheap ones hides no more than a chunk") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt{test::workers(2)};
  for (int trial = 0; trial < 100; ++trial) {
    const std::size_t slow = random() % (trial % 2 == 0 ? 100 : 200'000);
    const std::size_t needed = slow + bh::detail::longest_chunk_by_item;
    std::latch has_run(1);
    rt.run([&] {
      bh::parallel_for(0, needed + 1 + random() % 100'000, [&](std::size_t i) {
        if (i == slow) has_run.wait();
        if (i == needed) has_run.count_down();
      });
    });
    CHECK(has_run.try_wait());
  }
}

TEST_CASE("loops nest, and agree with the serial answer") {
  bh::Runtime rt{test::workers(4)};
  std::mt19937_64 random(test::seed());
  for (int trial = 0; trial < 30; ++trial) {
    const long outer = 1 + static_cast<long>(random() % 300);
    const auto row = [](long i) {
      return bh::parallel_reduce(
          0, i * 7, 0L, [](long) { return std::get<1>(bh::join([] {}, [] { return 1L; })); },
          std::plus());
    };
    CHECK(rt.run([&] { return bh::parallel_reduce(0, outer, 0L, row, std::plus()); }) ==
          7 * outer * (outer - 1) / 2);
  }
}

TEST_CASE("chunks and spawned calls run in their caller's floating-point mode") {
  bh::Runtime rt{{.cpu = {{.workers = 3}}}};
  // The vector unit and the x87 unit each have a mode.
  const auto is_upward = [] {
    volatile float tiny = 1e-20F;
    return std::fegetround() == FE_UPWARD && 1 + tiny > 1;
  };
  const auto count_upward = [&](int rounding) {
    std::fesetround(rounding);
    std::atomic<int> count = 0;
    std::latch in_loop(3), in_scope(3);
    const auto meet = [&](std::latch& all) { all.arrive_and_wait(), count += is_upward(); };
    bh::parallel_for(0, 3, [&](int) { meet(in_loop); });
    bh::scope([&](bh::Spawner& spawner) {
      for (int i = 0; i < 3; ++i) spawner.spawn([&] { meet(in_scope); });
    });
    std::fesetround(FE_TONEAREST);
    return count.load();
  };
  CHECK(rt.run([&] { return count_upward(FE_UPWARD); }) == 6);
  CHECK(rt.blocking().run([&] { return count_upward(FE_UPWARD); }) == 6);

  // Each worker has its own mode back.
  std::latch all(3);
  std::vector<bh::Future<bool>> afterwards(3);
  for (auto& one : afterwards)
    one = rt.cpu().submit([&] { return all.arrive_and_wait(), is_upward(); });
  for (auto& one : afterwards) CHECK_FALSE(one.get());
}

TEST_CASE("a loop over Extents visits each point once") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt{test::workers(3)};
  for (int trial = 0; trial < 60; ++trial) {
    const std::size_t a = random() % 20, b = random() % 70, c = random() % 100;
    CAPTURE(a);
    CAPTURE(b);
    CAPTURE(c);
    const bh::LoopOptions options{.max_grain = trial % 2 == 0 ? 1 + random() % 50 : 1000};
    std::vector<int> flat(b * c), solid(a * b * c);
    rt.run([&] {
      bh::parallel_for(
          bh::Extents{b, c}, [&](std::size_t i, std::size_t j) { flat.at(i * c + j) += j < c; },
          options);
      bh::parallel_for(
          bh::Extents{a, b, c},
          [&](std::size_t i, std::size_t j, std::size_t k) {
            solid.at((i * b + j) * c + k) += j < b && k < c;
          },
          options);
    });
    REQUIRE(std::ranges::count(flat, 1) == std::ssize(flat));
    REQUIRE(std::ranges::count(solid, 1) == std::ssize(solid));
  }
}

TEST_CASE("Extents share even one tile, and take odd sizes") {
  bh::Runtime rt{test::workers(4)};
  rt.run([] {
    std::latch all(4);
    bh::parallel_for(bh::Extents{2, 2}, [&](std::size_t, std::size_t) { all.arrive_and_wait(); });
    const auto never = [](auto...) { FAIL("it ran"); };
    constexpr std::size_t huge = std::size_t{1} << 40;
    bh::parallel_for(bh::Extents{-3, 5}, never);
    bh::parallel_for(bh::Extents{0, huge, huge}, never);
    CHECK_THROWS_AS(bh::parallel_for(bh::Extents{huge, huge}, never), bh::UsageError);
  });
}

}  // namespace
