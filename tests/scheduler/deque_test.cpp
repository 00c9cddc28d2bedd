#include <algorithm>
#include <atomic>
#include <bulkhead/detail/scheduler/steal_deque.hpp>
#include <random>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

using TinyDeque = bh::detail::StealDeque<int, bh::detail::NativeSync, 2>;

TEST_CASE("the owner takes the newest item and a thief the oldest, across growth") {
  TinyDeque deque;
  auto steal = [&] { return deque.steal([] { return true; }); };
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
  std::mt19937_64 random(test::seed());
  for (int round = 0; round < 50; ++round) {
    TinyDeque deque;
    std::vector<int> taken(2000);
    std::atomic<bool> done = false;
    auto thieve = [&] {
      while (!done) {
        if (int* item = deque.steal([] { return true; })) ++*item;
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
