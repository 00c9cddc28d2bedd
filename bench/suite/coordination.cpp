// What a backend does all day, other than IO: waits, futures and guards, at two workers.

#include <array>
#include <atomic>
#include <memory>

#include "bench/suite/coordination_peers.hpp"
#include "bench/suite/teams.hpp"

namespace suite {
namespace {

constexpr std::size_t crowd_size = 64;

/// `operate(team, count)` gives a task that does the operation `count` times, and counts those that
/// went right. Each peer does the same.
template <class Operate>
void add_row(Suite& suite, const std::string& name, Operate operate,
             std::vector<Side> (*peers)() = nullptr) {
  suite.add("await/" + name, [=](Row& row) {
    const std::size_t repeats = crowd_size * row.setup.pick<std::size_t>(2000, 500, 2);
    Contest contest{.sides = {}, .expected = repeats, .repeats = repeats, .weigh = false};
    add_side<Bulkhead>(contest.sides, two_workers, [operate](Bulkhead& team, std::size_t count) {
      return team.cpu.run(operate(team, count));
    });
    if (peers != nullptr) std::ranges::move(peers(), std::back_inserter(contest.sides));
    row.score(row.hold(contest), {"asio", "onetbb"}, peers != nullptr ? at_least(1) : Target{});
  });
}

/// `crowd_size` tasks share the repeats of `co_await once()`.
template <class Once>
bh::Task<Answer> in_a_crowd(std::size_t count, Once once) {
  const auto share = [&]() -> bh::Task<Answer> {
    Answer sum = 0;
    for (std::size_t i = 0; i < count / crowd_size; ++i) sum += co_await once();
    co_return sum;
  };
  Answer sum = 0;
  for (const Answer part : co_await bh::when_all(std::vector(crowd_size, share))) sum += part;
  co_return sum;
}

bh::Task<Answer> ready_one() { co_return 1; }

template <class Item>
bh::Task<Answer> stream(Bulkhead& /*team*/, std::size_t count) {
  bh::Channel<Item> channel(channel_capacity);
  const auto send = [&]() -> bh::Task<> {
    for (std::size_t i = 0; i < count; ++i) co_await channel.send(Item::make());
    channel.close();
  };
  const auto receive = [&]() -> bh::Task<Answer> {
    Answer sum = 0;
    while (const std::optional<Item> item = co_await channel.receive()) sum += item->value();
    co_return sum;
  };
  co_return std::get<1>(co_await bh::when_all(send, receive));
}

template <std::size_t Units>
bh::Task<Answer> permits(Bulkhead& /*team*/, std::size_t count) {
  bh::Semaphore semaphore(Units);
  co_return co_await in_a_crowd(count, [&]() -> bh::Task<Answer> {
    const auto permit = co_await semaphore.acquire();
    co_await bh::yield();
    co_return 1;
  });
}

bh::Task<Answer> readers(Bulkhead& /*team*/, std::size_t count) {
  bh::SharedMutex mutex;
  co_return co_await in_a_crowd(count, [&]() -> bh::Task<Answer> {
    const auto reading = co_await mutex.lock_shared();
    co_return 1;
  });
}

bh::Task<Answer> events(Bulkhead& /*team*/, std::size_t count) {
  return in_a_crowd(count, []() -> bh::Task<Answer> {
    bh::Event event;
    co_await bh::when_all(event.wait(), [&] { event.set(); });
    co_return 1;
  });
}

bh::Task<Answer> shared_futures(Bulkhead& team, std::size_t count) {
  return in_a_crowd(count, [&]() -> bh::Task<Answer> {
    const auto shared = team.cpu.submit([] { return Answer{1}; }).share();
    const auto [first, second] = co_await bh::when_all(shared, shared);
    co_return first* second;
  });
}

bh::Task<Answer> races(Bulkhead& /*team*/, std::size_t count) {
  return in_a_crowd(count, []() -> bh::Task<Answer> {
    co_return (co_await bh::when_any(bh::sleep_for(1h), ready_one())).index;
  });
}

template <class Item>
bh::Task<Answer> chains(Bulkhead& team, std::size_t count) {
  Answer sum = 0;
  for (std::size_t i = 0; i < count / chain_length; ++i) {
    bh::Future<Item> future = team.cpu.submit(Item::make);
    for (std::size_t link = 1; link < chain_length; ++link) {
      future = future.then([](Item item) { return item; });
    }
    sum += chain_length * (co_await std::move(future)).value();
  }
  co_return sum;
}

bh::Task<Answer> gatherings(Bulkhead& team, std::size_t count) {
  Answer sum = 0;
  for (std::size_t i = 0; i < count / fan_out; ++i) {
    std::vector<bh::Future<Answer>> futures;
    futures.reserve(fan_out);
    while (futures.size() < fan_out) futures.push_back(team.cpu.submit([] { return Answer{1}; }));
    for (const Answer part : co_await bh::all(std::move(futures))) sum += part;
  }
  co_return sum;
}

bh::Task<Answer> batches(Bulkhead& team, std::size_t count) {
  Answer sum = 0;
  for (std::size_t i = 0; i < count / fan_out; ++i) {
    auto batch =
        bh::submit_batch(team.cpu, std::vector<Answer>(fan_out, 1), [](Answer one) { return one; });
    for (const bh::Result<Answer>& part : co_await std::move(batch)) sum += part.value();
  }
  co_return sum;
}

bh::Task<Answer> hops(Bulkhead& team, std::size_t count) {
  return in_a_crowd(count, [&] { return bh::on(team.cpu, [] { return Answer{1}; }); });
}

bh::Task<Answer> contexts(Bulkhead& /*team*/, std::size_t count) {
  static constexpr bh::ContextKey<Answer> request;
  return in_a_crowd(count, []() -> bh::Task<Answer> {
    const auto guard = request.set(1);
    co_return *request.get();
  });
}

bh::Task<Answer> retries(Bulkhead& /*team*/, std::size_t count) {
  return in_a_crowd(count, [] { return bh::retry({}, ready_one); });
}

bh::Task<Answer> limited_calls(Bulkhead& /*team*/, std::size_t count) {
  bh::RateLimiter limiter({.per_second = 1e9, .burst = count});
  co_return co_await in_a_crowd(count, [&]() -> bh::Task<Answer> {
    co_await limiter.acquire();
    co_return 1;
  });
}

bh::Task<Answer> guarded_calls(Bulkhead& /*team*/, std::size_t count) {
  bh::CircuitBreaker breaker;
  co_return co_await in_a_crowd(count, [&] { return breaker.call(ready_one()); });
}

}  // namespace

void add_coordination(Suite& suite) {
  add_row(suite, "channel/word", stream<WordItem>, channel_peers<WordItem>);
  add_row(suite, "channel/large", stream<LargeItem>, channel_peers<LargeItem>);
  add_row(suite, "channel/move-only", stream<MoveOnlyItem>, channel_peers<MoveOnlyItem>);
  add_row(suite, "semaphore/ample", permits<10'000>);
  add_row(suite, "semaphore/scarce", permits<4>);
  add_row(suite, "shared-mutex", readers);
  add_row(suite, "event", events);
  add_row(suite, "shared-future", shared_futures);
  add_row(suite, "when_any", races, [] { return race_peers(crowd_size); });
  add_row(suite, "then/word", chains<WordItem>, chain_peers<WordItem>);
  add_row(suite, "then/large", chains<LargeItem>, chain_peers<LargeItem>);
  add_row(suite, "then/move-only", chains<MoveOnlyItem>, chain_peers<MoveOnlyItem>);
  add_row(suite, "all", gatherings, fan_out_peers);
  add_row(suite, "batch", batches, fan_out_peers);
  add_row(suite, "on", hops, [] { return hop_peers(crowd_size); });
  add_row(suite, "context", contexts);
  add_row(suite, "retry", retries);
  add_row(suite, "limiter", limited_calls);
  add_row(suite, "breaker", guarded_calls);
}

}  // namespace suite
