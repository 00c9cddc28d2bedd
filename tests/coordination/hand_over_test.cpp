// Semaphore, Mutex and Channel.

#include <algorithm>
#include <atomic>
#include <random>

#include "tests/coordination/stage.hpp"
#include "tests/support/seed.hpp"

namespace {

using Item = std::unique_ptr<int>;

/// Runs both at nearly the same moment, in an order and at a distance that the seed decides.
template <class A, class B>
void race(bh::Runtime& rt, std::mt19937_64& random, A first, B second) {
  auto dawdle = [](std::uint64_t steps) {
    for (std::atomic<std::uint64_t> step{0}; step < steps;) ++step;
  };
  auto other = rt.cpu().submit([&, steps = random() % 512] {
    dawdle(steps);
    first();
  });
  dawdle(random() % 4096);
  second();
  other.get();
}

constexpr int race_rounds = 1000;

}  // namespace

TEST_CASE_FIXTURE(Stage, "a semaphore serves in order, so a heavy waiter is not overtaken") {
  bh::Semaphore semaphore(3);
  auto held = semaphore.try_acquire(2);
  auto heavy = begin(semaphore.acquire(3));
  auto light = begin(semaphore.acquire(1));
  CHECK_FALSE(light.ready());
  CHECK_FALSE(semaphore.try_acquire());

  SUBCASE("until it is served") {
    held.release();
    auto all = heavy.get();
    CHECK(semaphore.available() == 0);
    CHECK_FALSE(light.ready());
  }
  SUBCASE("until it is cancelled") {
    heavy.cancel();
    CHECK(heavy.result().status() == bh::Status::cancelled);
  }
  CHECK(light.get());
  held.release();
  CHECK(semaphore.available() == 3);
}

TEST_CASE("asking a semaphore for more than it has is an error") {
  bh::Semaphore semaphore(2);
  CHECK_THROWS_AS(static_cast<void>(semaphore.acquire(3)), bh::UsageError);
  CHECK_FALSE(semaphore.try_acquire(3));
}

TEST_CASE("a cancel that races a release loses no unit") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt(test::workers(2));
  bh::Semaphore semaphore(3);
  for (int round = 0; round < race_rounds; ++round) {
    auto held = semaphore.try_acquire(3);
    REQUIRE(held);
    auto use = [&](std::size_t units) -> bh::Task<> {
      const auto permit = co_await semaphore.acquire(units);
    };
    auto doomed = rt.cpu().submit(use(1 + random() % 3));
    auto patient = rt.cpu().submit(use(1 + random() % 3));
    race(rt, random, [&] { held.release(); }, [&] { doomed.cancel(); });
    REQUIRE(doomed.result().status() != bh::Status::failed);
    patient.get();
  }
  CHECK(semaphore.available() == 3);
}

TEST_CASE("a mutex excludes across suspensions") {
  bh::Runtime rt(test::workers(4));
  bh::Mutex mutex;
  int total = 0;
  auto add = [&]() -> bh::Task<> {
    for (int i = 0; i < 200; ++i) {
      const auto guard = co_await mutex.lock();
      const int seen = total;
      co_await bh::yield();
      total = seen + 1;
    }
  };
  rt.run(bh::when_all(add, add, add, add));
  CHECK(total == 800);
}

TEST_CASE("a deadline ends the wait for a mutex, and leaves it usable") {
  bh::Config config = test::workers(1);
  config.clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt(config);
  bh::Mutex mutex;
  auto guard = mutex.try_lock();
  CHECK_FALSE(mutex.try_lock());
  auto waiter = rt.cpu().submit(bh::with_timeout(1s, mutex.lock()));
  config.clock->wait_for_timers(1);
  config.clock->advance(1s);
  CHECK_THROWS_AS(static_cast<void>(waiter.get()), bh::TimedOut);
  guard.release();
  CHECK(mutex.try_lock());
}

TEST_CASE_FIXTURE(Stage, "a full channel holds its senders back, in order") {
  for (const std::size_t capacity : {0U, 1U, 3U}) {
    bh::Channel<int> channel(capacity);
    std::vector<bh::Future<void>> sends;
    sends.reserve(5);
    for (int i = 0; i < 5; ++i) sends.push_back(begin(channel.send(i)));
    for (std::size_t i = 0; i < 5; ++i) CHECK(sends[i].ready() == (i < capacity));
    CHECK(channel.size() == capacity);
    CHECK_FALSE(channel.try_send(9));
    for (int i = 0; i < 5; ++i) CHECK(channel.try_receive() == i);
    CHECK_FALSE(channel.try_receive());
    for (auto& send : sends) send.get();
  }
}

TEST_CASE_FIXTURE(Stage, "try_send keeps its item unless there is room or a receiver") {
  bh::Channel<Item> channel(0);
  Item item = std::make_unique<int>(7);
  auto offer = [&] { return channel.try_send(std::move(item)); };
  CHECK_FALSE(offer());
  REQUIRE(item);
  auto receiver = begin(channel.receive());
  CHECK(offer());
  CHECK(**receiver.get() == 7);
}

TEST_CASE_FIXTURE(Stage, "closing a channel wakes all, and keeps what was sent") {
  bh::Channel<int> full(1);
  full.blocking_send(1);
  auto sender = begin(full.send(2));
  full.close();
  CHECK_THROWS_AS(sender.get(), bh::ChannelClosed);
  CHECK(full.closed());
  CHECK(full.blocking_receive() == 1);
  CHECK_FALSE(full.blocking_receive());
  CHECK_THROWS_AS(full.blocking_send(3), bh::Unsent<int>);
  CHECK_FALSE(full.try_send(4));

  bh::Channel<int> empty(1);
  auto first = begin(empty.receive());
  auto second = begin(empty.receive());
  empty.close();
  CHECK_FALSE(first.get());
  CHECK_FALSE(second.get());
}

TEST_CASE_FIXTURE(Stage, "a stopped send gives its item back, and a stopped receive takes none") {
  bh::Channel<Item> channel(1);
  const auto late = rt.run(bh::as_result(bh::with_timeout(0s, channel.send(Item(new int(1))))));
  CHECK(late.status() == bh::Status::timed_out);
  CHECK_THROWS_AS(late.value(), bh::Unsent<Item>);
  CHECK(channel.size() == 0);

  channel.blocking_send(std::make_unique<int>(2));
  CHECK_THROWS_AS(rt.run(bh::with_timeout(0s, channel.receive())), bh::TimedOut);
  auto sender = begin(channel.send(std::make_unique<int>(3)));
  sender.cancel();
  const auto stopped = sender.result();
  CHECK(stopped.status() == bh::Status::cancelled);
  int returned = 0;
  try {
    stopped.value();
  } catch (const bh::Unsent<Item>& unsent) {
    returned = *unsent.item();
  }
  CHECK(returned == 3);
  CHECK(**channel.try_receive() == 2);
  CHECK_FALSE(channel.try_receive());
}

TEST_CASE("a channel destroys the items left in it") {
  const auto item = std::make_shared<int>();
  {
    bh::Channel<std::shared_ptr<int>> channel(2);
    CHECK(channel.try_send(item));
    CHECK(item.use_count() == 2);
  }
  CHECK(item.use_count() == 1);
}

TEST_CASE_FIXTURE(Stage, "a compute worker may not block on a channel") {
  bh::Channel<int> channel(1);
  CHECK_THROWS_AS(rt.run([&] { channel.blocking_send(1); }), bh::UsageError);
  CHECK_THROWS_AS(rt.run([&] { return channel.blocking_receive(); }), bh::UsageError);
}

TEST_CASE_FIXTURE(Stage, "a plain thread feeds map_ordered through a channel") {
  bh::Channel<int> channel(2);
  std::vector<int> squares;
  auto done = rt.cpu().submit(bh::map_ordered(
      channel, {.window = 3}, [](int n) { return n * n; }, [&](int n) { squares.push_back(n); }));
  for (int n = 1; n <= 6; ++n) channel.blocking_send(n);
  channel.close();
  done.get();
  CHECK(squares == std::vector{1, 4, 9, 16, 25, 36});
}

TEST_CASE("many senders and receivers pass each item once, in each sender's order") {
  constexpr int senders = 4;
  constexpr int each = 1000;
  bh::Runtime rt(test::workers(4));
  for (const std::size_t capacity : {0U, 1U, 16U}) {
    bh::Channel<Item> channel(capacity);
    std::vector<int> seen(std::size_t{senders} * each);
    auto send = [&](int sender) -> bh::Task<> {
      for (int i = 0; i < each; ++i)
        co_await channel.send(std::make_unique<int>(sender * each + i));
    };
    auto send_all = [&]() -> bh::Task<> {
      co_await bh::when_all(send(0), send(1), send(2), send(3));
      channel.close();
    };
    auto receive = [&]() -> bh::Task<> {
      std::vector<int> last(senders, -1);
      while (const auto item = co_await channel.receive()) {
        const auto value = static_cast<std::size_t>(**item);
        ++seen[value];
        CHECK(std::exchange(last[value / each], **item) < **item);
      }
    };
    rt.run(bh::when_all(send_all, receive, receive, receive));
    CHECK(std::ranges::count(seen, 1) == senders * each);
  }
}

TEST_CASE("cancels and a close that race a hand-over leave the item in exactly one place") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt(test::workers(2));
  for (int round = 0; round < race_rounds; ++round) {
    bh::Channel<Item> channel(random() % 2);
    Item item = std::make_unique<int>(round);
    int places = 0;
    auto found = [&](const Item& somewhere) { places += somewhere && *somewhere == round ? 1 : 0; };
    auto send = [&]() -> bh::Task<> {
      try {
        co_await channel.send(std::move(item));
      } catch (const bh::Unsent<Item>& unsent) {
        item = std::move(unsent.item());
      }
    };
    auto receiver = rt.cpu().submit(channel.receive());
    auto sender = rt.cpu().submit(send);
    auto disturb = [&](std::uint64_t how) {
      return [&, how] {
        if (how == 0) receiver.cancel();
        if (how == 1) sender.cancel();
        if (how == 2) channel.close();
      };
    };
    race(rt, random, disturb(random() % 4), disturb(random() % 3));
    channel.close();

    REQUIRE(sender.result().status() != bh::Status::failed);
    if (const auto got = receiver.result(); got && got.value()) found(*got.value());
    if (const auto left = channel.try_receive()) found(*left);
    found(item);
    REQUIRE(places == 1);
  }
}
