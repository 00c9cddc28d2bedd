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

/// The error as a `Base`, or null if it is none. Good for as long as the error is kept.
template <class Base>
const Base* error_as(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Base& base) {
    return &base;
  } catch (...) {
    return nullptr;
  }
}

/// Waits for a stop, and throws it as a write does that has come `bytes` far.
bh::Task<> write_until_cancelled(std::latch& waiting, std::size_t bytes) {
  waiting.count_down();
  try {
    co_await bh::sleep_for(1h);
  } catch (const bh::Cancelled&) {
    throw bh::Cancelled("a write: cancelled", bytes);
  }
}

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

TEST_CASE("a stopped map_ordered says how many items it took and did not consume") {
  for (const bh::Status stop : {bh::Status::timed_out, bh::Status::cancelled}) {
    const auto clock = std::make_shared<bh::ManualClock>();
    test::Errors errors;
    bh::Config config = errors.watch(test::workers(2));
    config.clock = clock;
    bh::Runtime rt{config};
    std::latch taken(3 + 4);
    auto produce = [&](int item) -> bh::Task<> {
      taken.count_down();
      if (item == 3) co_await bh::sleep_for(1h);
    };
    auto job = rt.cpu().submit(bh::as_result(
        bh::with_timeout(1s, bh::map_ordered(count_to(100), {.window = 4}, produce, [] {}))));
    taken.wait();
    stop == bh::Status::timed_out ? clock->advance(1s) : static_cast<void>(job.cancel());
    const bh::Result<void> result = job.get();
    CHECK(result.status() == stop);
    CHECK(result.message().ends_with("map_ordered took 4 items that it did not consume"));
    const auto* unconsumed = error_as<bh::Unconsumed>(result.error());
    REQUIRE(unconsumed != nullptr);
    CHECK(unconsumed->count() == 4);
    CHECK(errors.all().empty());
  }
}

TEST_CASE("a stopped map_ordered keeps the progress of IO, whichever item notices the stop first") {
  for (const bool in_consume : {false, true}) {
    bh::Runtime rt{test::workers(2)};
    std::latch waiting(8);
    auto produce = [&](int item) -> bh::Task<> {
      if (item == 5) {
        co_await write_until_cancelled(waiting, 55);
      } else if (item != 0) {
        waiting.count_down();
      } else if (!in_consume) {
        co_await write_until_cancelled(waiting, 0);
      }
    };
    auto consume = [&] { return write_until_cancelled(waiting, 11); };
    auto job = rt.cpu().submit(bh::map_ordered(count_to(100), {.window = 8}, produce, consume));
    waiting.wait();
    job.cancel();
    const std::exception_ptr error = job.result().error();
    REQUIRE(error_as<bh::Cancelled>(error) != nullptr);
    CHECK(error_as<bh::Cancelled>(error)->bytes_done() == (in_consume ? 11 : 55));
    REQUIRE(error_as<bh::Unconsumed>(error) != nullptr);
    CHECK(error_as<bh::Unconsumed>(error)->count() == 8);
    CHECK(bh::message_of(error_as<bh::Unconsumed>(error)->nested_ptr()) == "a write: cancelled");
  }
}

TEST_CASE("an item's own timeout is a failure of map_ordered, and is thrown as it is") {
  bh::Runtime rt{test::workers(2)};
  auto produce = [](int item) {
    if (item == 2) throw bh::TimedOut("item 2");
  };
  CHECK_THROWS_WITH_AS(rt.run(bh::map_ordered(count_to(9), {}, produce, [] {})), "item 2",
                       bh::TimedOut);
}

TEST_CASE("map_ordered consumes while its input waits for that") {
  bh::Runtime rt{test::workers(2)};
  bh::Channel<int> items(1);
  REQUIRE(items.try_send(0));
  std::vector<int> seen;
  auto consume = [&](int item) -> bh::Task<> {
    seen.push_back(item);
    if (item == 499) co_return items.close();
    co_await items.send(item + 1);
  };
  rt.run(bh::map_ordered(items, {.window = 4}, [](int item) { return item; }, consume));
  CHECK(seen == count_to(500));
}

TEST_CASE("map_ordered keeps an item until it is consumed, and no longer") {
  bh::Runtime rt{test::workers(2)};
  struct Source {
    bh::Task<std::optional<std::shared_ptr<int>>> next() {
      if (left-- == 0) co_return std::nullopt;
      co_return std::make_shared<int>(left);
    }
    int left;
  };
  int alive = 0, outlived = 0;
  std::weak_ptr<int> previous;
  auto produce = [](const std::shared_ptr<int>& item) { return std::weak_ptr(item); };
  auto consume = [&](const std::weak_ptr<int>& item) {
    alive += !item.expired();
    outlived += !std::exchange(previous, item).expired();
  };
  rt.run(bh::map_ordered(Source{300}, {.window = 8}, produce, consume));
  CHECK(alive == 300);
  CHECK(outlived == 0);
}

TEST_CASE("another job gets its turn between the items of map_ordered") {
  bh::Runtime rt{test::workers(1)};
  int produced = 0, produced_before_other = 0;
  auto produce = [&](int item) {
    if (item == 10) static_cast<void>(rt.cpu().post([&] { produced_before_other = produced; }));
    ++produced;
  };
  rt.run(bh::map_ordered(count_to(1000), {.window = 2}, produce, [] {}));
  rt.cpu().wait_idle();
  CHECK(produced_before_other > 10);
  CHECK(produced_before_other < 1000);
}

TEST_CASE("map_ordered throws the earliest of two failures, and reports the other") {
  test::Errors errors;
  bh::Runtime rt{errors.watch(test::workers(2))};
  bh::Event later_began;
  auto produce = [&](int item) -> bh::Task<> {
    if (item == 0) {
      co_await later_began.wait();
    } else {
      later_began.set();
    }
    throw std::runtime_error("item " + std::to_string(item));
  };
  CHECK_THROWS_WITH(rt.run(bh::map_ordered(count_to(2), {}, produce, [] {})), "item 0");
  CHECK(errors.all().size() == 1);
}
