#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

using Keys = std::vector<int>;
using Random = std::mt19937_64;
// One type for many tests, since each comparator compiles the whole sort again.
using Less = std::function<bool(int, int)>;

/// Enough for the first partitions to be parallel.
constexpr std::size_t large = 150'000;

enum class Shape { random, sorted, reversed, equal, few_distinct, organ_pipe, saw, one_misplaced };
constexpr std::array shapes{Shape::random,       Shape::sorted,       Shape::reversed,
                            Shape::equal,        Shape::saw,          Shape::organ_pipe,
                            Shape::few_distinct, Shape::one_misplaced};

Keys make_keys(Shape shape, std::size_t size, Random& random) {
  const std::size_t period = 2 + random() % 15;
  const auto key = [&](std::size_t i) -> std::size_t {
    if (shape == Shape::random) return random() % 1'000'000'000;
    if (shape == Shape::reversed) return (size - i) / 2;
    if (shape == Shape::equal) return 7;
    if (shape == Shape::few_distinct) return random() % period;
    if (shape == Shape::organ_pipe) return std::min(i, size - i);
    if (shape == Shape::saw) return i % (period * period);
    return i;
  };
  Keys keys(size);
  for (std::size_t i = 0; i < size; ++i) keys[i] = static_cast<int>(key(i));
  if (shape == Shape::one_misplaced && size != 0) keys[random() % size] = -1;
  return keys;
}

Keys sorted(Keys keys) {
  std::sort(keys.begin(), keys.end());
  return keys;
}

void sort_by(bh::Runtime& rt, Keys& keys, const Less& less) {
  rt.run([&] { bh::parallel_sort(keys.begin(), keys.end(), less); });
}

/// Sorts the keys as move-only elements. One that was lost comes back as -2.
void sort_boxed_by(bh::Runtime& rt, Keys& keys, const Less& less) {
  std::deque<std::unique_ptr<int>> boxes;
  for (const int key : keys) boxes.push_back(std::make_unique<int>(key));
  const bh::Result<void> outcome =
      rt.cpu()
          .submit([&] {
            bh::parallel_sort(boxes.begin(), boxes.end(),
                              [&](auto& one, auto& other) { return less(*one, *other); });
          })
          .result();
  std::ranges::transform(boxes, keys.begin(), [](auto& box) { return box ? *box : -2; });
  outcome.value();
}

constexpr std::array sorters{sort_by, sort_boxed_by};

/// Decides the keys as late as it can, so that whatever looks like a pivot turns out to be among
/// the least (McIlroy, "A Killer Adversary for Quicksort"). For one worker only.
class Adversary {
 public:
  explicit Adversary(std::size_t size) : values_(size, undecided) {
    // Out of order both ways, or a check for sorted input would settle every key.
    values_[0] = 1, values_[1] = 0, values_[2] = 2;
  }

  bool less(int one, int other) {
    ++comparisons;
    if (value(one) == undecided && value(other) == undecided) {
      value(one == suspect_ ? one : other) = decided_++;
    }
    if (value(one) == undecided) suspect_ = one;
    if (value(other) == undecided) suspect_ = other;
    return value(one) < value(other);
  }

  int& value(int item) { return values_[static_cast<std::size_t>(item)]; }

  std::size_t comparisons = 0;

 private:
  static constexpr int undecided = 1 << 30;
  Keys values_;
  int decided_ = 3;
  int suspect_ = 0;
};

Keys numbers(std::size_t size) {
  Keys keys(size);
  std::iota(keys.begin(), keys.end(), 0);
  return keys;
}

/// x -> scale * x + shift. Composing these is associative and does not commute.
struct Affine {
  Affine(std::uint64_t scale, std::uint64_t shift) : scale(scale), shift(shift) {}
  friend Affine operator+(Affine first, Affine then) {
    return {first.scale * then.scale, first.shift * then.scale + then.shift};
  }
  friend bool operator==(Affine, Affine) = default;

  std::uint64_t scale, shift;
};

}  // namespace

TEST_CASE("parallel_sort agrees with std::sort on every shape and size") {
  Random random(test::seed());
  bh::Runtime rt(test::workers(3));
  for (const Shape shape : shapes) {
    for (std::size_t trial = 0; trial <= 100; ++trial) {
      const std::size_t size = trial < 70 ? trial : trial < 100 ? random() % 3000 : large;
      CAPTURE(shape);
      CAPTURE(size);
      Keys plain = make_keys(shape, size, random), boxed = plain;
      const Keys expected = sorted(plain);
      rt.run([&] { bh::parallel_sort(plain.begin(), plain.end()); });
      sort_boxed_by(rt, boxed, std::less<>());
      REQUIRE(plain == expected);
      REQUIRE(boxed == expected);
    }
  }
}

TEST_CASE("large elements are sorted whole, and a comparator that throws or lies loses none") {
  struct Large {
    int key;
    std::array<int, 40> copies;
  };
  Random random(test::seed());
  bh::Runtime rt(test::workers(3));
  for (const Shape shape : shapes) {
    for (int trial = 0; trial < 30; ++trial) {
      const Keys keys = make_keys(shape, random() % (trial < 6 ? 20'000 : 600), random);
      std::vector<Large> items;
      for (const int key : keys) items.emplace_back(Large{key, {}}).copies.fill(key);
      std::atomic<std::size_t> calls{0};
      const auto less = [&](const Large& one, const Large& other) {
        const std::size_t call = ++calls;
        if (trial % 3 == 1 && call == 3 * keys.size()) throw std::domain_error("no order");
        return trial % 3 == 2 ? call % 3 == 0 : one.key < other.key;
      };
      const auto sort = [&] { bh::parallel_sort(items.begin(), items.end(), less); };
      const bool has_ended = rt.run(bh::as_result(sort)).ok();
      Keys after;
      for (const Large& item : items) after.push_back(item.copies.back());
      REQUIRE((has_ended && trial % 3 != 2 ? after : sorted(after)) == sorted(keys));
    }
  }
}

TEST_CASE("the small networks sort every sequence of zeros and ones") {
  const std::less<> less;
  for (unsigned size = 0; size <= 14; ++size) {
    for (unsigned bits = 0; bits < 1U << size; ++bits) {
      Keys keys(size);
      for (unsigned i = 0; i < size; ++i) keys[i] = static_cast<int>(bits >> i & 1);
      bh::detail::small_sort(keys.begin(), keys.end(), less);
      REQUIRE(std::ranges::is_sorted(keys));
    }
  }
}

TEST_CASE("parallel_sort takes strings, reverse iterators and packed bits") {
  Random random(test::seed());
  bh::Runtime rt(test::workers(3));
  std::vector<std::string> words(5000);
  for (std::string& word : words)
    word = std::string(random() % 30, 'x') + char('a' + random() % 26);
  std::vector<std::string> expected = words;
  std::sort(expected.begin(), expected.end(), std::greater<>());
  rt.run([&] { bh::parallel_sort(words.rbegin(), words.rend()); });
  CHECK(words == expected);

  std::vector<bool> bits(large);
  for (auto bit : bits) bit = random() % 2 == 0;
  const auto ones = std::count(bits.begin(), bits.end(), true);
  rt.run([&] { bh::parallel_sort(bits.begin(), bits.end()); });
  CHECK(std::is_sorted(bits.begin(), bits.end()));
  CHECK(std::count(bits.begin(), bits.end(), true) == ones);
}

TEST_CASE("parallel_sort needs few comparisons for sorted, reversed and repetitive input") {
  Random random(test::seed());
  bh::Runtime rt(test::workers(2));
  const auto comparisons = [&](Shape shape) {
    Keys keys = make_keys(shape, large, random);
    std::atomic<std::size_t> count = 0;
    sort_by(rt, keys, [&](int one, int other) { return ++count, one < other; });
    return count.load();
  };
  CHECK(comparisons(Shape::sorted) < large);
  CHECK(comparisons(Shape::equal) < large);
  CHECK(comparisons(Shape::reversed) < large + 100);
  CHECK(comparisons(Shape::few_distinct) < 8 * large);
}

TEST_CASE("an adversary cannot make parallel_sort quadratic") {
  bh::Runtime rt(test::workers(1));
  constexpr std::size_t size = 20'000;
  const auto n_log_n = size * static_cast<std::size_t>(std::bit_width(size));
  for (const auto sort : sorters) {
    Adversary adversary(size);
    Keys items = numbers(size);
    sort(rt, items, [&](int one, int other) { return adversary.less(one, other); });
    CHECK(adversary.comparisons > 2 * n_log_n);  // It did defeat the choice of pivots.
    CHECK(adversary.comparisons < 5 * n_log_n);
    CHECK(std::ranges::is_sorted(items, {}, [&](int item) { return adversary.value(item); }));
  }
}

TEST_CASE("a comparator that throws leaves a permutation") {
  Random random(test::seed());
  bh::Runtime rt(test::workers(3));
  for (const auto sort : sorters) {
    for (int trial = 0; trial < 100; ++trial) {
      const std::size_t size = trial < 2 ? large : 2 + random() % (trial % 2 == 0 ? 30 : 2000);
      Keys keys = make_keys(Shape::random, size, random);
      const Keys expected = sorted(keys);
      const std::size_t passes = size > 500 && size != large ? 7 : 1;
      std::atomic<std::size_t> fuse = 1 + random() % (passes * (size - 1));
      const auto less = [&](int one, int other) {
        if (--fuse == 0) throw std::domain_error("no order");
        return one < other;
      };
      REQUIRE_THROWS_AS(sort(rt, keys, less), std::domain_error);
      REQUIRE(sorted(keys) == expected);
    }
  }
}

TEST_CASE("a comparator that throws during the fallback to heapsort leaves a permutation") {
  bh::Runtime rt(test::workers(1));
  constexpr std::size_t size = 2000;
  Adversary adversary(size);
  Keys items = numbers(size);
  const auto less = [&](int one, int other) {
    if (adversary.comparisons == 30 * size) throw std::domain_error("no order");
    return adversary.less(one, other);
  };
  CHECK_THROWS_AS(sort_boxed_by(rt, items, less), std::domain_error);
  CHECK(sorted(items) == numbers(size));
}

TEST_CASE("a stopped sort ends early and leaves a permutation") {
  Random random(test::seed());
  bh::Runtime rt(test::workers(2));
  for (const std::size_t stop_at : {std::size_t{1}, large / 2, 5 * large}) {
    Keys keys = make_keys(Shape::random, large, random);
    const Keys expected = sorted(keys);
    std::stop_source stop;
    std::atomic<std::size_t> count = 0, after_stop = 0;
    const Less less = [&](int one, int other) {
      if (++count == stop_at) stop.request_stop();
      if (count >= stop_at) test::until(bh::this_task::stop_requested), ++after_stop;
      return one < other;
    };
    const auto sort = [&] { bh::parallel_sort(keys.begin(), keys.end(), less); };
    CHECK_THROWS_AS(rt.run(sort, {.stop_token = stop.get_token()}), bh::Cancelled);
    CHECK(after_stop < 2 * large);
    CHECK(sorted(keys) == expected);
  }
}

TEST_CASE("a comparator that is no ordering still leaves a permutation") {
  Random random(test::seed());
  bh::Runtime rt(test::workers(2));
  std::atomic<unsigned> calls = 0;
  const Less erratic = [&](int, int) { return std::popcount(++calls * 2654435761U) % 2 == 0; };
  for (const auto sort : sorters) {
    for (const Less& less : {Less(std::less_equal<>()), erratic}) {
      Keys keys = make_keys(Shape::few_distinct, 5000, random);
      const Keys expected = sorted(keys);
      sort(rt, keys, less);
      CHECK(sorted(keys) == expected);
    }
  }
}

TEST_CASE("parallel_scan keeps the operands in order, in place or not") {
  Random random(test::seed());
  bh::Runtime rt(test::workers(3));
  for (std::size_t trial = 0; trial <= 100; ++trial) {
    const std::size_t size = trial < 70 ? trial : random() % (trial < 100 ? 10'000 : large);
    CAPTURE(size);
    std::vector<Affine> input;
    input.reserve(size);
    for (std::size_t i = 0; i < size; ++i) input.emplace_back(random() | 1, random());
    const Affine initial(3, 5);
    std::vector<Affine> inclusive = input, exclusive = input;
    std::inclusive_scan(input.begin(), input.end(), inclusive.begin());
    std::exclusive_scan(input.begin(), input.end(), exclusive.begin(), initial);

    for (const bool in_place : {false, true}) {
      std::vector<Affine> out(size, initial);
      const auto scan = [&](auto... start) {
        if (in_place) out = input;
        auto& from = in_place ? out : input;
        return rt.run([&] {
          if constexpr (sizeof...(start) == 0) {
            return bh::parallel_scan(from.begin(), from.end(), out.begin());
          } else {
            return bh::parallel_scan(bh::exclusive, from.begin(), from.end(), out.begin(),
                                     start...);
          }
        }) == out.end();
      };
      REQUIRE(scan());
      REQUIRE(out == inclusive);
      REQUIRE(scan(initial));
      REQUIRE(out == exclusive);
    }
  }
}

TEST_CASE("parallel_scan sums in the output's type") {
  bh::Runtime rt(test::workers(2));
  const std::vector<std::uint32_t> sizes(1000, 4'000'000'000);
  std::vector<std::uint64_t> offsets(sizes.size());
  rt.run([&] { bh::parallel_scan(bh::exclusive, sizes.begin(), sizes.end(), offsets.begin(), 0); });
  CHECK(offsets.back() == 999 * 4'000'000'000ULL);

  const std::vector<std::string> letters(100, "ab");
  std::vector<std::string> prefixes(letters.size());
  rt.run([&] { bh::parallel_scan(letters.begin(), letters.end(), prefixes.begin()); });
  CHECK(prefixes.back() == std::accumulate(letters.begin(), letters.end(), std::string()));

  std::vector<bool> parity(large, true);
  rt.run([&] { bh::parallel_scan(parity.begin(), parity.end(), parity.begin(), std::bit_xor()); });
  CHECK(std::adjacent_find(parity.begin(), parity.end()) == parity.end());
}

TEST_CASE("parallel_scan rounds alike with any number of workers") {
  Random random(test::seed());
  std::vector<double> input(large);
  for (double& value : input) value = std::exp(static_cast<double>(random() % 1000) / 50);
  const auto scan_with = [&](std::size_t workers) {
    std::vector<double> out(large);
    bh::Runtime(test::workers(workers)).run([&] {
      bh::parallel_scan(input.begin(), input.end(), out.begin());
    });
    return out;
  };
  CHECK(scan_with(1) == scan_with(3));
}

TEST_CASE("parallel_scan throws what its operation threw") {
  bh::Runtime rt(test::workers(2));
  Keys keys = numbers(1000);
  const auto combine = [](int sum, int next) {
    if (next == 999) throw std::domain_error("too far");
    return sum + next;
  };
  const auto scan = [&] { bh::parallel_scan(keys.begin(), keys.end(), keys.begin(), combine); };
  CHECK_THROWS_AS(rt.run(scan), std::domain_error);
}

TEST_CASE("sort and scan work in a blocking job, and name themselves outside any job") {
  Keys keys{3, 1, 2};
  const auto sort = [&] { bh::parallel_sort(keys.begin(), keys.end()); };
  const auto scan = [&] { bh::parallel_scan(keys.begin(), keys.end(), keys.begin()); };
  CHECK_THROWS_WITH_AS(sort(), doctest::Contains("parallel_sort"), bh::UsageError);
  CHECK_THROWS_WITH_AS(scan(), doctest::Contains("parallel_scan"), bh::UsageError);

  bh::Runtime rt(bh::Config{.io = {}});
  rt.blocking().run([&] { sort(), scan(); });
  CHECK(keys == Keys{1, 3, 6});
}
