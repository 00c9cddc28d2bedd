#include <chrono>
#include <thread>

#include "bench/manycore/scenario_list.hpp"
#include "bench/manycore/scenario_tasks.hpp"

namespace manycore::scenario {
namespace {

void post_chain() {
  operate();
  post_job([] { post_chain(); });
}

void timed_post_chain() {
  operate();
  post_job([] { timed_post_chain(); }, bh::JobOptions{.timeout = long_timeout});
}

Task arming_timeouts() {
  for (;;) {
    co_await bh::with_timeout(long_timeout, nothing());
    compute(work_nanoseconds);
  }
}

Task visiting(bh::Pool& pool) {
  for (;;) co_await bh::on(pool, [] { operate(); });
}

}  // namespace

Figure post() {
  start_for_each_worker(4, [] { return calling(post_chain); });
  return steady_rate();
}

Figure post_timeout() {
  start_for_each_worker(4, [] { return calling(timed_post_chain); });
  return steady_rate();
}

Figure post_beside_timeouts() {
  start_for_each_worker(4, [] { return calling(post_chain); });
  start(arming_timeouts());
  start(arming_timeouts());
  return steady_rate();
}

Figure submit_await() {
  start_for_each_worker(2, []() -> Task {
    for (;;) co_await subject.cpu->submit([] { operate(); });
  });
  return steady_rate();
}

Figure submit_get() {
  constexpr int first_client_cpu = 2000;
  for (int client = 0; client < subject.workers; ++client) {
    std::thread([client] {
      place_self(first_client_cpu + client, client % subject.nodes);
      for (;;) subject.cpu->submit([] { operate(); }).get();
    }).detach();
  }
  return steady_rate();
}

Figure on() {
  start_for_each_worker(2, [] { return visiting(*subject.cpu); });
  return steady_rate();
}

Figure on_blocking() {
  start_for_each_worker(1, [] { return visiting(subject.runtime->blocking()); });
  return steady_rate();
}

Figure yield() {
  start_for_each_worker(4, []() -> Task {
    for (;;) {
      co_await bh::yield();
      operate();
    }
  });
  return steady_rate();
}

Figure context() {
  static bh::ContextKey<int> key;
  {
    const auto guard = key.set(1);
    start_for_each_worker(1, []() -> Task {
      for (;;) {
        const bh::Context copy = bh::Context::current();
        co_await one_operation();
      }
    });
  }
  return steady_rate();
}

Figure with_timeout() {
  start_for_each_worker(1, []() -> Task {
    for (;;) co_await bh::with_timeout(long_timeout, one_operation());
  });
  return steady_rate();
}

Figure sleep() {
  start_for_each_worker(16, []() -> Task {
    for (;;) {
      co_await bh::sleep_for(20us);
      operate();
    }
  });
  return steady_rate();
}

}  // namespace manycore::scenario
