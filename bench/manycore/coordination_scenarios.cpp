#include <algorithm>
#include <iterator>
#include <utility>

#include "bench/manycore/scenario_list.hpp"
#include "bench/manycore/scenario_tasks.hpp"

namespace manycore::scenario {
namespace {

/// A limit that is never reached.
constexpr int ample_permits = 1 << 20;

Task sending(bh::Channel<int>& channel) {
  for (;;) {
    compute(work_nanoseconds / 2);
    co_await channel.send(1);
  }
}

Task receiving(bh::Channel<int>& channel) {
  for (;;) {
    co_await channel.receive();
    compute(work_nanoseconds / 2);
    count_operation();
  }
}

Task acquiring(bh::Semaphore& permits) {
  for (;;) {
    const auto permit = co_await permits.acquire();
    operate();
  }
}

Task acquiring_own() { co_await acquiring(make_apart<bh::Semaphore>(1)); }

Task calling_through(bh::CircuitBreaker& guard) {
  for (;;) co_await guard.call([] { return one_operation(); });
}

Task handle_request(bh::CircuitBreaker& guard) {
  co_await guard.call([] { return one_operation(); });
}

Task serving(bh::Semaphore& places, bh::CircuitBreaker& guard) {
  for (;;) {
    co_await bh::with_timeout(long_timeout, nothing());  // In place of reading the request.
    {
      const auto place = places.try_acquire();
      co_await bh::on(*subject.cpu, handle_request(guard), {.timeout = 1s});
    }
    co_await bh::with_timeout(long_timeout, nothing());  // In place of writing the reply.
  }
}

}  // namespace

Figure channel() {
  auto& shared = make_apart<bh::Channel<int>>(1024);
  start_for_each_worker(1, [&] { return sending(shared); });
  start_for_each_worker(1, [&] { return receiving(shared); });
  return steady_rate();
}

Figure channel_pairs() {
  for (int pair = 0; pair < subject.workers; ++pair) {
    auto& own = make_apart<bh::Channel<int>>(1);
    start(sending(own));
    start(receiving(own));
  }
  return steady_rate();
}

Figure semaphore() {
  auto& shared = make_apart<bh::Semaphore>(ample_permits);
  start_for_each_worker(1, [&] { return acquiring(shared); });
  return steady_rate();
}

Figure waits_many_jobs() {
  start_for_each_worker(1, acquiring_own);
  return steady_rate();
}

Figure waits_one_job() {
  Tasks children;
  std::generate_n(std::back_inserter(children), subject.workers, acquiring_own);
  start(as_one_job(std::move(children)));
  return steady_rate();
}

Figure breaker() {
  auto& shared = make_apart<bh::CircuitBreaker>();
  start_for_each_worker(1, [&] { return calling_through(shared); });
  return steady_rate();
}

Figure request() {
  auto& places = make_apart<bh::Semaphore>(ample_permits);
  auto& guard = make_apart<bh::CircuitBreaker>();
  start_for_each_worker(2, [&] { return serving(places, guard); });
  return steady_rate();
}

}  // namespace manycore::scenario
