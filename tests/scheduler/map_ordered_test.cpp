#include <atomic>
#include <iterator>
#include <numeric>
#include <sstream>
#include <stdexcept>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

std::vector<int> count_to(int end) {
  std::vector<int> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

struct Countdown {
  bh::Task<std::optional<std::unique_ptr<int>>> next() {
    co_await bh::yield();
    if (left == 0) co_return std::nullopt;
    co_return std::make_unique<int>(left--);
  }
  int left;
};

}  // namespace

TEST_CASE("map_ordered consumes in order, and holds no more than its window") {
  for (const std::size_t window : {1, 2, 7, 5000}) {
    bh::Runtime rt{test::workers(3)};
    std::atomic<std::size_t> held = 0;
    std::atomic<bool> overfull = false;
    std::vector<int> seen;
    const std::uint64_t seed = test::seed();
    auto produce = [&](int item) -> bh::Task<int> {
      if (++held > window) overfull = true;
      for (std::uint64_t turns = (seed + 7919UL * item) % 5; turns > 0; --turns)
        co_await bh::yield();
      co_return item;
    };
    auto consume = [&](int item) {
      seen.push_back(item);
      --held;
    };
    rt.run(bh::map_ordered(count_to(1000), {.window = window}, produce, consume));
    CHECK(seen == count_to(1000));
    CHECK_FALSE(overfull);
  }
}

TEST_CASE("map_ordered produces side by side") {
  bh::Runtime rt{test::workers(4)};
  std::latch all(4);
  int consumed = 0;
  rt.run(
      bh::map_ordered(count_to(4), {}, [&](int) { all.arrive_and_wait(); }, [&] { ++consumed; }));
  CHECK(consumed == 4);
}

TEST_CASE("map_ordered reads single-pass ranges, empty ones, and sources that await") {
  bh::Runtime rt{test::workers(2)};
  std::string all;
  auto append = [&](const std::string& word) { all += word; };
  struct Words {
    auto begin() { return std::istream_iterator<std::string>(text); }
    static auto end() { return std::istream_iterator<std::string>(); }
    std::istringstream text{"a b c d e"};
  } words;
  rt.run(bh::map_ordered(words, {.window = 2}, [](std::string word) { return word; }, append));
  rt.run(bh::map_ordered(count_to(0), {}, [](int) { return std::string("?"); }, append));
  auto name = [](std::unique_ptr<int> n) { return std::to_string(*n); };
  rt.run(bh::map_ordered(Countdown{3}, {.window = 2}, name, append));
  CHECK(all == "abcde321");
}

TEST_CASE("map_ordered consumes all that comes before a failure, and nothing after") {
  bh::Runtime rt{test::workers(3)};
  std::vector<int> seen;
  auto produce = [](int item) {
    if (item == 50) throw std::runtime_error("item 50");
    return item;
  };
  auto consume = [&](int item) { seen.push_back(item); };
  CHECK_THROWS_WITH(rt.run(bh::map_ordered(count_to(200), {.window = 16}, produce, consume)),
                    "item 50");
  CHECK(seen == count_to(50));
  CHECK_THROWS_AS(static_cast<void>(bh::map_ordered(seen, {.window = 0}, produce, consume)),
                  bh::UsageError);
}
