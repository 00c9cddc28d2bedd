#include <algorithm>
#include <atomic>
#include <deque>
#include <list>
#include <random>
#include <stdexcept>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

/// A key, and its place in the input.
struct Tagged {
  int key;
  int place;

  friend auto operator<=>(Tagged, Tagged) = default;
};
using Records = std::vector<Tagged>;
using KeyLess = std::function<bool(int, int)>;

Records random_records(std::size_t size, std::mt19937_64& random) {
  Records records(size);
  const std::uint64_t keys = std::uint64_t{1} << random() % 20;
  for (int place = 0; Tagged & record : records)
    record = {static_cast<int>(random() % keys), place++};
  if (random() % 8 == 0) std::ranges::sort(records);
  if (random() % 8 == 0) std::ranges::reverse(records);
  return records;
}

void stably_sort_plain(Records& records, const KeyLess& less) {
  bh::parallel_stable_sort(records.begin(), records.end(),
                           [&](Tagged one, Tagged other) { return less(one.key, other.key); });
}

/// As move-only elements. One that was lost comes back as -1.
void stably_sort_boxed(Records& records, const KeyLess& less) {
  std::deque<std::unique_ptr<Tagged>> boxes;
  for (const Tagged record : records) boxes.push_back(std::make_unique<Tagged>(record));
  const auto unbox = [&] {
    std::ranges::transform(boxes, records.begin(),
                           [](auto& box) { return box ? *box : Tagged{-1, -1}; });
  };
  try {
    bh::parallel_stable_sort(boxes.begin(), boxes.end(),
                             [&](auto& one, auto& other) { return less(one->key, other->key); });
  } catch (...) {
    unbox();
    throw;
  }
  unbox();
}

constexpr std::array stable_sorters{stably_sort_plain, stably_sort_boxed};

bool have_same_records(Records one, Records other) {
  std::ranges::sort(one);
  std::ranges::sort(other);
  return one == other;
}

TEST_CASE("parallel_stable_sort agrees with the stable sort of std::list") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt{test::workers(3)};
  for (std::size_t trial = 0; trial < 200; ++trial) {
    const Records input =
        random_records(trial < 150 ? trial : random() % (trial < 198 ? 5000 : 400'000), random);
    CAPTURE(input.size());
    std::list<Tagged> list(input.begin(), input.end());
    list.sort([](Tagged one, Tagged other) { return one.key < other.key; });
    const Records expected(list.begin(), list.end());
    for (const auto sort : stable_sorters) {
      Records records = input;
      rt.run([&] { sort(records, std::less<>()); });
      REQUIRE(records == expected);
    }
  }
}

TEST_CASE("a stable sort that fails, is stopped or is lied to leaves a permutation") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt{test::workers(3)};
  for (int trial = 0; trial < 120; ++trial) {
    const Records input = random_records(2 + random() % 3000, random);
    Records records = input;
    const std::size_t at = random() % (10 * input.size());
    std::atomic<std::size_t> comparisons = 0;
    std::stop_source source;
    const KeyLess less = [&](int one, int other) {
      const std::size_t count = comparisons++;
      if (count >= at && trial % 3 == 0) throw std::runtime_error("bad key");
      if (count == at && trial % 3 == 1) source.request_stop();
      return trial % 3 == 2 ? count * 0x9e3779b97f4a7c15 >> 63 != 0 : one < other;
    };
    const auto sort = stable_sorters[random() % 2];
    const auto status =
        rt.cpu()
            .submit([&] { sort(records, less); }, {.stop_token = source.get_token()})
            .result()
            .status();
    rt.cpu().wait_idle();
    REQUIRE((status == bh::Status::failed) == (trial % 3 == 0 && comparisons > at));
    REQUIRE(have_same_records(records, input));
  }
}

TEST_CASE("a stable sort that goes quarter by quarter can fail in any of them") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt{test::workers(1)};
  const Records input = random_records(70'000, random);
  Records expected = input;
  std::size_t comparisons = 0;
  rt.run([&] {
    stably_sort_boxed(expected, [&](int one, int other) { return ++comparisons, one < other; });
  });
  CHECK(std::ranges::is_sorted(expected, {}, &Tagged::key));
  for (int trial = 0; trial < 6; ++trial) {
    Records records = input;
    const KeyLess less = [left = random() % comparisons](int one, int other) mutable {
      return left-- == 0 ? throw std::runtime_error("bad key") : one < other;
    };
    CHECK_THROWS_WITH(rt.run([&] { stably_sort_boxed(records, less); }), "bad key");
    CHECK(have_same_records(records, input));
  }
}

TEST_CASE("parallel_stable_sort takes packed bits") {
  std::mt19937_64 random(test::seed());
  std::vector<bool> bits(20'000);
  for (auto bit : bits) bit = random() % 2 == 0;
  std::vector<bool> expected = bits;
  std::sort(expected.begin(), expected.end());
  bh::Runtime{test::workers(3)}.run([&] { bh::parallel_stable_sort(bits.begin(), bits.end()); });
  CHECK(bits == expected);
}

}  // namespace
