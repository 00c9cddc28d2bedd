#include "runtime/scheduler/inject_queue.hpp"

#include <doctest/doctest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace {

struct Message {
  std::size_t sender = 0;
  std::size_t number = 0;
  std::atomic<int> takers{0};
  Message* next = nullptr;
};

std::atomic<int> live_blocks{0};

struct CountedBlocks : bulkhead::detail::QueueTraits {
  struct BlockBase {
    BlockBase() { ++live_blocks; }
    ~BlockBase() { --live_blocks; }
  };
};

using MessageQueue = bulkhead::detail::InjectQueue<Message, &Message::next,
                                                   bulkhead::detail::NativeSync, CountedBlocks>;
using Messages = bulkhead::detail::Fifo<Message, &Message::next>;

TEST_CASE("an inject queue frees the blocks of a burst, and keeps nothing for ended producers") {
  std::vector<Message> messages(100'000);
  {
    MessageQueue queue;
    for (std::size_t first = 0; first < messages.size(); first += 1000) {
      std::jthread([&] {
        for (Message& message : std::span(messages).subspan(first, 1000)) queue.push(message);
      }).join();
    }
    std::size_t in_order = 0;
    for (Message& message : messages) in_order += queue.pop() == &message ? 1 : 0;
    CHECK(in_order == messages.size());
    CHECK(queue.empty());
    CHECK(live_blocks == 1);
  }
  CHECK(live_blocks == 0);
}

TEST_CASE("a sweep removes the dead, and the rest stay ahead of later items") {
  std::vector<Message> messages(4);
  MessageQueue queue;
  for (Message& message : std::span(messages).first(3)) queue.push(message);
  Messages removed;
  queue.sweep([&](const Message& message) { return &message == &messages[1]; }, removed);
  CHECK(removed.pop_front() == &messages[1]);
  CHECK(removed.empty());
  CHECK_FALSE(queue.empty());
  queue.push(messages[3]);
  for (const std::size_t index : {0, 2, 3}) CHECK(queue.pop() == &messages[index]);
  CHECK(queue.empty());
}

TEST_CASE("consumers go on between the steps of a walk, which sees every item that stays") {
  // Slower than the walk, and faster.
  for (const std::size_t pops_per_pause : {3, 25}) {
    std::vector<Message> messages(200);
    MessageQueue queue;
    for (Message& message : std::span(messages).first(100)) queue.push(message);
    std::size_t popped = 0, pushed = 100, visits_in_step = 0;
    const auto pop = [&] {
      if (Message* message = queue.pop()) CHECK(message == &messages[popped++]);
    };
    queue.walk(
        10,
        [&](Message& message) {
          CHECK(++visits_in_step <= 10);
          ++message.takers;
        },
        [&] {
          visits_in_step = 0;
          queue.push(messages[pushed++]);
          for (std::size_t i = 0; i < pops_per_pause; ++i) pop();
        });
    CHECK(popped > 0);
    for (std::size_t i = popped; i < pushed; ++i) CHECK(messages[i].takers == (i < 100 ? 1 : 0));
    while (!queue.empty()) pop();
    CHECK(popped == pushed);
  }
}

TEST_CASE("threads that push, pop and sweep at once take each item once and in order") {
  constexpr std::size_t threads = 6;
  constexpr std::size_t each = 20'000;
  std::vector<Message> messages(threads * each);
  MessageQueue queue;
  std::atomic<std::size_t> left = messages.size();
  std::atomic<int> faults = 0;
  const auto exchange = [&](std::size_t self) {
    std::vector<std::size_t> last(threads);
    const auto pop = [&] {
      Message* message = queue.pop();
      if (message == nullptr) return std::this_thread::yield();
      faults += ++message->takers != 1 || message->number <= last[message->sender] ? 1 : 0;
      last[message->sender] = message->number;
      --left;
    };
    for (std::size_t i = 0; i < each; ++i) {
      Message& message = messages[self * each + i];
      message.sender = self;
      message.number = i + 1;
      queue.push(message);
      if (i % 4 != 0) pop();
      if (Messages none; i % 5000 == 0) queue.sweep([](const Message&) { return false; }, none);
    }
    while (left != 0) pop();
  };
  {
    std::vector<std::jthread> all;
    all.reserve(threads);
    for (std::size_t self = 0; self < threads; ++self) all.emplace_back(exchange, self);
  }
  CHECK(faults == 0);
  CHECK(queue.empty());
}

}  // namespace
