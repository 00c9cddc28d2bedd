#include "bench/suite/coordination_peers.hpp"

#include <coroutine>
#include <future>
#include <numeric>
#include <thread>
#include <utility>

#ifdef SUITE_HAS_ASIO
// Older versions find the standard's coroutines only under GCC.
#ifndef ASIO_HAS_CO_AWAIT
#define ASIO_HAS_CO_AWAIT 1
#define ASIO_HAS_STD_COROUTINE 1
#endif
#include <asio/co_spawn.hpp>
#include <asio/experimental/awaitable_operators.hpp>
#include <asio/experimental/concurrent_channel.hpp>
#include <asio/steady_timer.hpp>
#include <asio/strand.hpp>
#include <asio/thread_pool.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/use_future.hpp>
#endif

#ifdef SUITE_HAS_TBB
#include <tbb/concurrent_queue.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>
#endif

namespace suite {
namespace {

#ifdef SUITE_HAS_ASIO

using Share = asio::awaitable<Answer>;

/// `run(pool, count)` is called on the benchmark's own thread.
template <class Run>
Side asio_side(Run run) {
  const auto pool = std::make_shared<asio::thread_pool>(two_workers);
  return {"asio", [pool, run](std::size_t count) { return run(*pool, count); }};
}

/// Runs `tasks` coroutines side by side, each on the executor that `executor_for` gives it.
template <class ExecutorFor, class Make>
Answer asio_crowd(std::size_t tasks, ExecutorFor executor_for, Make make) {
  std::vector<std::future<Answer>> futures;
  futures.reserve(tasks);
  for (std::size_t i = 0; i < tasks; ++i) {
    futures.push_back(asio::co_spawn(executor_for(), make(i), asio::use_future));
  }
  Answer sum = 0;
  for (auto& future : futures) sum += future.get();
  return sum;
}

Share asio_one() { co_return 1; }

template <class Item>
Answer asio_stream(asio::thread_pool& pool, std::size_t count) {
  asio::experimental::concurrent_channel<void(asio::error_code, Item)> channel(pool,
                                                                               channel_capacity);
  const auto side = [&](std::size_t receives) -> Share {
    Answer sum = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (receives != 0) {
        sum += (co_await channel.async_receive(asio::use_awaitable)).value();
      } else {
        co_await channel.async_send(asio::error_code(), Item::make(), asio::use_awaitable);
      }
    }
    co_return sum;
  };
  return asio_crowd(2, [&] { return pool.get_executor(); }, side);
}

template <class Item>
Answer asio_chains(asio::thread_pool& pool, std::size_t count) {
  const auto pass = [](Item item) -> asio::awaitable<Item> { co_return item; };
  const auto all = [&](std::size_t /*index*/) -> Share {
    Answer sum = 0;
    for (std::size_t i = 0; i < count / chain_length; ++i) {
      Item item = Item::make();
      for (std::size_t link = 0; link < chain_length; ++link) {
        item = co_await asio::co_spawn(pool, pass(std::move(item)), asio::use_awaitable);
      }
      sum += chain_length * item.value();
    }
    co_return sum;
  };
  return asio_crowd(1, [&] { return pool.get_executor(); }, all);
}

Share asio_races(std::size_t count) {
  using asio::experimental::awaitable_operators::operator||;
  asio::steady_timer timer(co_await asio::this_coro::executor);
  Answer sum = 0;
  for (std::size_t i = 0; i < count; ++i) {
    timer.expires_after(1h);
    sum += (co_await (timer.async_wait(asio::use_awaitable) || asio_one())).index();
  }
  co_return sum;
}

Share asio_hops(asio::thread_pool& pool, std::size_t count) {
  Answer sum = 0;
  for (std::size_t i = 0; i < count; ++i) {
    sum += co_await asio::co_spawn(pool, asio_one(), asio::use_awaitable);
  }
  co_return sum;
}

#endif

#ifdef SUITE_HAS_TBB

/// Its queue blocks, so each side has a thread.
template <class Item>
Answer tbb_stream(std::size_t count) {
  tbb::concurrent_bounded_queue<Item> queue;
  queue.set_capacity(channel_capacity);
  const std::jthread sender([&] {
    for (std::size_t i = 0; i < count; ++i) queue.push(Item::make());
  });
  Answer sum = 0;
  Item item;
  for (std::size_t i = 0; i < count; ++i) {
    queue.pop(item);
    sum += item.value();
  }
  return sum;
}

Answer tbb_fan_outs(std::size_t count) {
  Answer sum = 0;
  for (std::size_t i = 0; i < count / fan_out; ++i) {
    std::vector<Answer> parts(fan_out);
    tbb::task_group group;
    for (Answer& part : parts) group.run([&part] { part = 1; });
    group.wait();
    sum = std::accumulate(parts.begin(), parts.end(), sum);
  }
  return sum;
}

#endif

}  // namespace

template <class Item>
std::vector<Side> channel_peers() {
  return {
#ifdef SUITE_HAS_ASIO
      asio_side(asio_stream<Item>),
#endif
#ifdef SUITE_HAS_TBB
      Side{"onetbb", tbb_stream<Item>},
#endif
  };
}

template <class Item>
std::vector<Side> chain_peers() {
  return {
#ifdef SUITE_HAS_ASIO
      asio_side(asio_chains<Item>),
#endif
  };
}

template std::vector<Side> channel_peers<WordItem>();
template std::vector<Side> channel_peers<LargeItem>();
template std::vector<Side> channel_peers<MoveOnlyItem>();
template std::vector<Side> chain_peers<WordItem>();
template std::vector<Side> chain_peers<LargeItem>();
template std::vector<Side> chain_peers<MoveOnlyItem>();

std::vector<Side> fan_out_peers() {
  return {
#ifdef SUITE_HAS_TBB
      Side{"onetbb",
           [arena = std::make_shared<tbb::task_arena>(two_workers)](std::size_t count) {
             return arena->execute([&] { return tbb_fan_outs(count); });
           }},
#endif
  };
}

std::vector<Side> race_peers([[maybe_unused]] std::size_t tasks) {
  return {
#ifdef SUITE_HAS_ASIO
      // A race cancels from another coroutine, so each needs a strand.
      asio_side([tasks](asio::thread_pool& pool, std::size_t count) {
        return asio_crowd(
            tasks, [&] { return asio::make_strand(pool); },
            [&](std::size_t) { return asio_races(count / tasks); });
      }),
#endif
  };
}

std::vector<Side> hop_peers([[maybe_unused]] std::size_t tasks) {
  return {
#ifdef SUITE_HAS_ASIO
      asio_side([tasks](asio::thread_pool& pool, std::size_t count) {
        return asio_crowd(
            tasks, [&] { return pool.get_executor(); },
            [&](std::size_t) { return asio_hops(pool, count / tasks); });
      }),
#endif
  };
}

}  // namespace suite
