// The evidence that `bulkhead advise` gets of a compute pool.

#include <unistd.h>

#include <atomic>
#include <functional>
#include <future>
#include <shared_mutex>

#include "bulkhead/detail/observation/pool_sampler.hpp"
#include "tests/support/runtime.hpp"
#include "tests/support/skip.hpp"

namespace test {
namespace {

using bh::detail::PoolSample;
using bh::detail::PoolSampler;
using SampledState = bh::detail::WorkerSample::State;

bh::Config unwatched(std::size_t count) {
  bh::Config config = workers(count);
  config.watch.stall_after = bh::Duration::never();
  return config;
}

bh::Task<> call_as_task(std::function<void()> call) {
  call();
  co_return;
}

TEST_CASE("a sample tells a wait for a lock from other waits") {
  if (access("/proc/self/syscall", R_OK) != 0) return skip("the kernel shows no system calls");
  bh::Runtime runtime(unwatched(1));
  const PoolSampler sampler(runtime.cpu());
  const auto check = [&](SampledState expected, auto wait, auto release) {
    std::atomic<bool> began{false};
    auto job = runtime.cpu().submit([&] {
      began = true;
      wait();
    });
    until([&] { return began && sampler.sample().workers.at(0).state == expected; });
    release();
    CHECK(job.result().ok());
  };

  std::mutex mutex;
  mutex.lock();
  check(
      SampledState::locked, [&] { const std::lock_guard locked(mutex); }, [&] { mutex.unlock(); });
  std::shared_mutex shared;
  shared.lock();
  check(
      SampledState::locked, [&] { const std::shared_lock locked(shared); },
      [&] { shared.unlock(); });
  shared.lock_shared();
  check(
      SampledState::locked, [&] { const std::lock_guard locked(shared); },
      [&] { shared.unlock_shared(); });
  std::promise<void> promise;
  const std::future<void> future = promise.get_future();
  check(SampledState::blocked, [&] { future.wait(); }, [&] { promise.set_value(); });
}

TEST_CASE("a sample tells the last part of a split from the serial code after it") {
  bh::Runtime runtime(unwatched(2));
  const PoolSampler sampler(runtime.cpu());
  std::atomic<bool> stolen{false}, goes_on{false};
  // The caller's part outlasts the other, which is therefore stolen.
  const std::function<void()> slow = [&] { until([&] { return goes_on.load(); }); };
  const std::function<void()> quick = [&] { stolen = true; };
  bh::Future<void> job;
  SUBCASE("join") {
    job = runtime.cpu().submit([&] { bh::join(slow, quick); });
  }
  SUBCASE("loop") {
    job = runtime.cpu().submit(
        [&] { bh::parallel_for(0, 2, [&](int item) { (item == 0 ? slow : quick)(); }); });
  }
  SUBCASE("scope") {
    job = runtime.cpu().submit([&] {
      bh::scope([&](bh::Spawner& spawner) {
        spawner.spawn(quick);
        slow();
      });
    });
  }
  SUBCASE("when_all") {
    job = runtime.cpu().submit(
        [&]() -> bh::Task<> { co_await bh::when_all(call_as_task(slow), call_as_task(quick)); });
  }
  until([&] { return stolen.load(); });
  const PoolSample during = sampler.sample();
  CHECK(during.last_steal != 0);
  CHECK(during.last_join == 0);
  goes_on = true;
  job.get();
  CHECK(sampler.sample().last_join != 0);
}

TEST_CASE("sampling times no burst of a loop with long chunks, and loses none of its items") {
  bh::Runtime runtime(unwatched(1));
  const PoolSampler sampler(runtime.cpu());
  constexpr int items = 1 << 20;
  auto job = runtime.cpu().submit([] {
    return bh::parallel_reduce(0, items, 0, [](int) { return 1; }, std::plus<>(),
                               {.min_grain = 128, .max_grain = 128});
  });
  while (!job.ready()) static_cast<void>(sampler.sample());
  CHECK(job.get() == items);
  CHECK(sampler.sample().fork_bursts == 0);
}

}  // namespace
}  // namespace test
