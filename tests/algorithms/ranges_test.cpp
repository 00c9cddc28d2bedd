// The algorithms that mirror the standard library's.

#include <algorithm>
#include <atomic>
#include <deque>
#include <numeric>
#include <random>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

/// Calls `check(numbers, threshold)` inside a job, for many lengths and shares of small numbers.
void for_many_inputs(const std::function<void(std::vector<int>&, int)>& check) {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt{test::workers(3)};
  for (std::size_t trial = 0; trial < 200; ++trial) {
    std::vector<int> numbers(trial < 70 ? trial : random() % (trial < 180 ? 5000 : 200'000));
    for (int& number : numbers) number = static_cast<int>(random() % (1 << 16));
    const int threshold = (1 << random() % 18) - 1;
    CAPTURE(numbers.size());
    CAPTURE(threshold);
    rt.cpu().enter([&] { check(numbers, threshold); });
  }
}

TEST_CASE("parallel_find_if agrees with std::find_if") {
  for_many_inputs([](std::vector<int>& numbers, int threshold) {
    const auto is_small = [=](int number) { return number < threshold; };
    REQUIRE(bh::parallel_find_if(numbers.begin(), numbers.end(), is_small) ==
            std::ranges::find_if(numbers, is_small));
  });
}

TEST_CASE("parallel_find_if stops early, and prefers an earlier match that is found later") {
  bh::Runtime rt{test::workers(2)};
  std::vector<int> numbers(1'000'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto find = [&](const std::function<bool(int)>& matches) {
    return rt.run([&] { return *bh::parallel_find_if(numbers.begin(), numbers.end(), matches); });
  };
  std::atomic<int> tests = 0;
  CHECK(find([&](int number) { return ++tests, number == 1000; }) == 1000);
  CHECK(tests <= 4000);

  std::latch later_was_found(1);
  CHECK(find([&](int number) {
          if (number == 1) later_was_found.wait();
          if (number == 5) later_was_found.count_down();
          return number == 1 || number == 5;
        }) == 1);
}

TEST_CASE("parallel_copy_if agrees with std::copy_if, and tests each element once") {
  for_many_inputs([](std::vector<int>& numbers, int threshold) {
    std::vector<int> expected;
    std::ranges::copy_if(numbers, std::back_inserter(expected),
                         [=](int number) { return number < threshold; });
    std::atomic<std::size_t> tests = 0;
    std::deque<long> out(expected.size());
    const auto is_small = [&](int number) { return ++tests, number < threshold ? 4 : 0; };
    REQUIRE(bh::parallel_copy_if(numbers.cbegin(), numbers.cend(), out.begin(), is_small) ==
            out.end());
    REQUIRE(std::ranges::equal(out, expected));
    REQUIRE(tests == numbers.size());
  });
}

TEST_CASE(
    "the algorithms take pointers to members, and parallel_copy_if refuses to work in place") {
  struct Item {
    bool is_odd() const { return key % 2 != 0; }
    void bump() { ++key; }
    int key;
  };
  bh::Runtime{test::workers(2)}.run([] {
    std::vector<Item> items{{1}, {2}, {3}}, odd(3);
    std::vector<int> keys(3);
    bh::parallel_for_each(items, &Item::bump);
    bh::parallel_transform(items.begin(), items.end(), keys.begin(), &Item::key);
    CHECK(keys == std::vector{2, 3, 4});
    CHECK(bh::parallel_find_if(items.begin(), items.end(), &Item::is_odd)->key == 3);
    CHECK(bh::parallel_copy_if(items.begin(), items.end(), odd.begin(), &Item::is_odd) ==
          odd.begin() + 1);
    CHECK_THROWS_AS(
        bh::parallel_copy_if(items.cbegin(), items.cend(), items.begin(), &Item::is_odd),
        bh::UsageError);
  });
}

TEST_CASE("parallel_transform agrees with std::transform, in place and into packed bits") {
  for_many_inputs([](std::vector<int>& numbers, int threshold) {
    const auto is_small = [=](int number) { return number < threshold; };
    std::vector<bool> expected(numbers.size()), bits(numbers.size());
    std::transform(numbers.begin(), numbers.end(), expected.begin(), is_small);
    REQUIRE(bh::parallel_transform(numbers.begin(), numbers.end(), bits.begin(), is_small) ==
            bits.end());
    REQUIRE(bits == expected);
    bh::parallel_transform(numbers.begin(), numbers.end(), numbers.begin(), is_small);
    REQUIRE(std::ranges::equal(numbers, expected));
  });
}

}  // namespace
