#include <atomic>
#include <optional>
#include <vector>

#include "tests/stress/scenarios.hpp"

namespace stress {
namespace {

using namespace std::chrono_literals;

/// Under a limit that sometimes ends the wait first. Nothing then.
template <class Wait, class T = bh::detail::WorkResult<Wait>>
bh::Task<std::optional<bh::detail::Value<T>>> impatiently(Random& random, Wait wait) {
  const bh::Duration limit =
      random() % 8 == 0 ? std::chrono::microseconds(random() % 64) : bh::Duration::never();
  bh::Result<T> result = co_await bh::as_result(bh::with_timeout(limit, std::move(wait)));
  require(result || result.status() == bh::Status::timed_out, "a wait failed: " + result.message());
  if (!result) co_return std::nullopt;
  co_return bh::detail::call([&] { return std::move(result).value(); });
}

bh::Task<> dawdle(Random& random) {
  if (random() % 4 == 0) co_await bh::yield();
  if (random() % 64 == 0) co_await bh::sleep_for(std::chrono::microseconds(random() % 100));
}

/// Runs `count` tasks side by side, each with its own dice.
template <class Body>
bh::Task<> crowd(std::size_t count, Random& random, Body body) {
  std::vector<bh::Task<>> tasks;
  while (tasks.size() < count) tasks.push_back(body(Random(random())));
  co_await bh::when_all(std::move(tasks));
}

/// Large totals make the threads keep units of their own, and heavy waiters recall them.
bh::Task<> share_units(Random random) {
  const auto total = one_of<std::size_t>(random, {1, 3, 300, 5000});
  bh::Semaphore semaphore(total);
  std::atomic<std::size_t> taken{0};
  co_await crowd(12, random, [&](Random dice) -> bh::Task<> {
    for (int i = 0; i < 1500; ++i) {
      const std::size_t units = dice() % 512 == 0 ? 1 + dice() % total : 1;
      bh::Semaphore::Permit permit = semaphore.try_acquire(units);
      if (!permit) {
        auto granted = co_await impatiently(dice, semaphore.acquire(units));
        if (!granted) continue;
        permit = std::move(*granted);
      }
      require(taken.fetch_add(units) + units <= total, "a semaphore gave out too much");
      if (i % 16 == 0) co_await dawdle(dice);
      taken -= units;
    }
  });
  require(semaphore.available() == total && semaphore.try_acquire(total), "a unit was lost");
}

bh::Task<> read_and_write(Random random) {
  bh::SharedMutex mutex;
  Value first = 0;  // Plain, so that a sanitizer judges the orderings.
  Value second = 0;
  co_await crowd(8, random, [&](Random dice) -> bh::Task<> {
    for (int i = 0; i < 300; ++i) {
      const bool writes = dice() % 32 == 0;
      const auto guard = co_await impatiently(dice, writes ? mutex.lock() : mutex.lock_shared());
      if (!guard) continue;
      require(first == second, "a writer was not alone");
      if (writes) ++first;
      co_await dawdle(dice);
      if (writes) ++second;
    }
  });
}

/// Enough items, at full speed, to go through many segments without a lock.
bh::Task<> stream_items(Random random) {
  constexpr Value items = 3000;
  bh::Channel<std::unique_ptr<Value>> channel(one_of<std::size_t>(random, {1, 7, 64, 100'000}));
  const std::size_t senders = 1 + random() % 4;
  std::atomic<Value> sum{0};
  const auto send = [&](Random dice) -> bh::Task<> {
    for (Value i = 1; i <= items; ++i) {
      auto item = std::make_unique<Value>(i);
      // NOLINTNEXTLINE(bugprone-use-after-move): only a success moves it
      if (dice() % 4 != 0 || !channel.try_send(std::move(item)))
        co_await channel.send(std::move(item));
      require(i % 64 != 0 || channel.size() <= channel.capacity(), "a channel holds too much");
    }
  };
  const auto send_all = [&]() -> bh::Task<> {
    co_await crowd(senders, random, send);
    channel.close();
  };
  Random receivers(random());
  co_await bh::when_all(send_all,
                        crowd(1 + receivers() % 4, receivers, [&](Random dice) -> bh::Task<> {
                          for (;;) {
                            const auto got = co_await impatiently(dice, channel.receive());
                            if (got && !*got) co_return;
                            if (got) sum += ***got;
                          }
                        }));
  require(sum == senders * items * (items + 1) / 2, "an item was lost or doubled");
}

bh::Task<> await_together(bh::Runtime& runtime, Random random) {
  for (int round = 0; round < 20; ++round) {
    bh::Event begun;
    const bh::SharedFuture<int> shared = runtime.cpu()
                                             .submit([&, round]() -> bh::Task<int> {
                                               co_await begun.wait();
                                               co_return round;
                                             })
                                             .share();
    co_await crowd(6, random, [&](Random dice) -> bh::Task<> {
      co_await dawdle(dice);
      begun.set();
      std::optional<int> value;
      while (!value) value = co_await impatiently(dice, shared);
      require(value == round, "a shared future gave another value");
    });
  }
}

bh::Task<> spawn_children(bh::Runtime& runtime, Random random) {
  const auto limit = one_of<std::size_t>(random, {2, 300, 1024});
  std::atomic<std::size_t> alive{0};
  std::atomic<Value> ran{0};
  const auto child = [&](bool blocks) -> bh::Task<> {
    require(++alive <= limit, "a task group has too many children");
    ran += blocks ? co_await bh::on(runtime.blocking(), [] { return Value{1}; }) : 1;
    --alive;
  };
  co_await bh::with_task_group({.limit = limit}, [&](bh::TaskGroup& group) -> bh::Task<> {
    for (int i = 0; i < 3000; ++i) co_await group.spawn(child(random() % 16 == 0));
  });
  require(ran == 3000, "a child never ran, or ran twice");
}

}  // namespace

void play_contention(Random& random) {
  static const auto large = std::make_shared<const bh::Machine>(
      bh::Machine::from_description("pack:2 numa:1 l3:2 core:8 pu:1"));
  bh::Config config;
  config.cpu = {{.workers = one_of<std::size_t>(random, {1, 2, 2, 4, 20}),
                 .idle_spin = one_of(random, {0us, 50us})}};
  if (config.cpu[0].workers > 4) config.machine = large;
  config.io = {};
  config.blocking = {
      {.max_threads = 1 + random() % 4, .keep_alive = one_of(random, {0ms, 1000ms})}};
  config.log = [](std::string_view) {};
  config.on_error = [](const bh::ErrorReport& report) {
    fail("an outcome went unobserved: " + bh::message_of(report.error));
  };
  bh::Runtime runtime(config);
  std::vector<bh::Task<>> parts;
  parts.push_back(share_units(Random(random())));
  parts.push_back(read_and_write(Random(random())));
  parts.push_back(stream_items(Random(random())));
  parts.push_back(await_together(runtime, Random(random())));
  parts.push_back(spawn_children(runtime, Random(random())));
  const auto run = [&](auto work) {
    auto done = runtime.cpu().submit(std::move(work));
    const auto result = outcome_of(runtime, done);
    require(result.ok(), "a contended task failed: " + result.message());
  };
  // One at a time, a part has every worker to itself, and so the most contention.
  if (random() % 2 == 0) {
    for (bh::Task<>& part : parts) run(std::move(part));
  } else {
    run(bh::when_all(std::move(parts)));
  }
  runtime.cpu().wait_idle();
  runtime.blocking().wait_idle();
  require_at_rest(runtime.cpu());
  require_at_rest(runtime.blocking());
}

}  // namespace stress
