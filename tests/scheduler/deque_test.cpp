#include <algorithm>
#include <atomic>
#include <bulkhead/detail/scheduler/steal_deque.hpp>
#include <random>

#include "runtime/base/futex.hpp"
#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"
#include "tests/support/skip.hpp"

namespace {

using TinyDeque = bh::detail::StealDeque<int, bh::detail::NativeSync, 2, 1>;

/// For an owner that never answers.
int* steal_by_force(TinyDeque& deque) {
  if (deque.is_closed()) deque.insist([](bool /*is_first*/, auto&& /*is_answered*/) {});
  return deque.steal([] { return true; });
}

}  // namespace

TEST_CASE("only the oldest items are open, until a thief asks and the owner answers") {
  bh::detail::enable_heavy_fence();
  if (!bh::detail::NativeSync::has_heavy_fence()) return test::skip("membarrier is denied");
  TinyDeque deque;
  const auto steal = [&] { return deque.steal([] { return true; }); };
  int items[9] = {};
  for (int& item : items) deque.push(&item);
  CHECK(steal() == &items[0]);
  CHECK(deque.is_closed());
  CHECK(steal() == nullptr);
  deque.insist([&](bool is_first, auto&& is_answered) {
    CHECK(is_first);
    CHECK_FALSE(is_answered());
    deque.open(false);
    CHECK(is_answered());
  });
  for (int i = 1; i <= 4; ++i) CHECK(steal() == &items[i]);
  CHECK(steal() == nullptr);

  deque.open(true);
  while (deque.pop()) {
  }
  deque.mark_reluctant();
  deque.push(&items[0]);
  CHECK(deque.is_closed());
  CHECK(deque.reluctance() != 0);
  CHECK(deque.try_change_newest([&] { items[0] = 7; }));
  CHECK(*steal_by_force(deque) == 7);
  CHECK_FALSE(deque.try_change_newest([&] { items[0] = 8; }));
  CHECK_FALSE(deque.pop());
  CHECK(items[0] == 7);
}

TEST_CASE("the owner takes the newest item and a thief the oldest, across growth") {
  bh::detail::enable_heavy_fence();
  TinyDeque deque;
  auto steal = [&] { return steal_by_force(deque); };
  CHECK_FALSE(deque.pop());
  CHECK(steal() == nullptr);
  int items[5] = {};
  for (int& item : items) deque.push(&item);
  CHECK(deque.steal([] { return false; }) == nullptr);
  CHECK(steal() == &items[0]);
  for (int i = 4; i > 0; --i) {
    CHECK(deque.peek() == &items[i]);
    CHECK(deque.pop());
  }
  CHECK(deque.empty());
}

TEST_CASE("each item leaves the deque exactly once while thieves race the owner") {
  bh::detail::enable_heavy_fence();
  std::mt19937_64 random(test::seed());
  for (int round = 0; round < 50; ++round) {
    TinyDeque deque;
    std::vector<int> taken(2000);
    std::atomic<bool> done = false;
    auto thieve = [&] {
      while (!done) {
        if (int* item = steal_by_force(deque)) ++*item;
      }
    };
    auto pop = [&] {
      if (int* item = deque.peek(); item != nullptr && deque.pop()) ++*item;
    };
    {
      const std::jthread first(thieve);
      const std::jthread second(thieve);
      for (int& item : taken) {
        deque.push(&item);
        for (std::uint64_t pops = random() % 3 * (random() % 2); pops > 0; --pops) pop();
      }
      while (!deque.empty()) pop();
      done = true;
    }
    CHECK(std::ranges::count(taken, 1) == 2000);
  }
}
