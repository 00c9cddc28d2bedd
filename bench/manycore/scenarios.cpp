// Scenarios use the public API alone. Their loads never end, so what they allocate is never freed.

#include "bench/manycore/scenarios.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bulkhead/bulkhead.hpp>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <iterator>
#include <limits>
#include <thread>
#include <utility>
#include <vector>

#include "bench/manycore/load.hpp"

namespace manycore {
namespace {
namespace scenario {

namespace bh = bulkhead;
using namespace std::chrono_literals;
using Task = bh::Task<>;
using Tasks = std::vector<Task>;

/// Limits that are never reached.
constexpr auto long_timeout = 10s;
constexpr int ample_permits = 1 << 20;

/// A tree of this depth outlasts any run.
constexpr int endless_depth = 30;

Task one_operation() {
  operate();
  co_return;
}

Task nothing() { co_return; }

Task calling(void (*function)()) {
  function();
  co_return;
}

Task as_one_job(Tasks tasks) { co_await bh::when_all(std::move(tasks)); }

// Forks and awaits.

/// Each worker's job awaits one child after another. Nothing is shared.
Figure await() {
  start_for_each_worker(1, []() -> Task {
    for (;;) co_await one_operation();
  });
  return steady_rate();
}

void join_tree(int depth) {
  if (depth == 0) return operate();
  bh::join([=] { join_tree(depth - 1); }, [=] { join_tree(depth - 1); });
}

/// One job forks a binary tree.
Figure join() {
  start(calling([] { join_tree(endless_depth); }));
  return steady_rate();
}

Task task_tree(int depth) {
  if (depth == 0) co_return operate();
  co_await bh::when_all(task_tree(depth - 1), task_tree(depth - 1));
}

/// The same tree, of coroutines.
Figure when_all_tree() {
  start(task_tree(endless_depth));
  return steady_rate();
}

/// Each worker's job awaits pairs of children.
Figure when_all() {
  start_for_each_worker(1, []() -> Task {
    for (;;) co_await bh::when_all(one_operation(), one_operation());
  });
  return steady_rate();
}

/// The time of one short loop, which a single job repeats.
Figure parallel_for() {
  start(calling([] {
    for (;;) {
      bh::parallel_for(0L, 1024L, [](long first, long last) { compute(100 * (last - first)); });
      count_operation();
    }
  }));
  return {1 / steady_rate().value, Figure::Unit::microseconds};
}

Task spawning() {
  co_await bh::with_task_group([](bh::TaskGroup& group) -> Task {
    for (;;) co_await group.spawn(one_operation());
  });
}

/// One task group feeds every worker.
Figure spawn() {
  start(spawning());
  return steady_rate();
}

/// A task group for each worker.
Figure spawn_many() {
  start_for_each_worker(1, spawning);
  return steady_rate();
}

// Jobs.

void post_chain() {
  operate();
  post_job([] { post_chain(); });
}

/// Each job posts the next.
Figure post() {
  start_for_each_worker(4, [] { return calling(post_chain); });
  return steady_rate();
}

void timed_post_chain() {
  operate();
  post_job([] { timed_post_chain(); }, bh::JobOptions{.timeout = long_timeout});
}

/// The same, with a timeout on each.
Figure post_timeout() {
  start_for_each_worker(4, [] { return calling(timed_post_chain); });
  return steady_rate();
}

Task arming_timeouts() {
  for (;;) {
    co_await bh::with_timeout(long_timeout, nothing());
    compute(work_nanoseconds);
  }
}

/// Plain posts, while two other jobs keep arming timeouts.
Figure post_beside_timeouts() {
  start_for_each_worker(4, [] { return calling(post_chain); });
  start(arming_timeouts());
  start(arming_timeouts());
  return steady_rate();
}

/// Jobs submit others and await their futures.
Figure submit_await() {
  start_for_each_worker(2, []() -> Task {
    for (;;) co_await subject.cpu->submit([] { operate(); });
  });
  return steady_rate();
}

/// Threads outside the runtime, one for each worker, submit jobs and block for them.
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

Task visiting(bh::Pool& pool) {
  for (;;) co_await bh::on(pool, [] { operate(); });
}

/// Jobs run their work through `on`, in their own pool.
Figure on() {
  start_for_each_worker(2, [] { return visiting(*subject.cpu); });
  return steady_rate();
}

/// The same, in the blocking pool.
Figure on_blocking() {
  start_for_each_worker(1, [] { return visiting(subject.runtime->blocking()); });
  return steady_rate();
}

/// Jobs yield before each operation.
Figure yield() {
  start_for_each_worker(4, []() -> Task {
    for (;;) {
      co_await bh::yield();
      operate();
    }
  });
  return steady_rate();
}

/// Every job copies a context that all of them inherit.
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

// Timers.

/// Each operation has a timeout of its own.
Figure with_timeout() {
  start_for_each_worker(1, []() -> Task {
    for (;;) co_await bh::with_timeout(long_timeout, one_operation());
  });
  return steady_rate();
}

/// Many jobs sleep briefly before each operation.
Figure sleep() {
  start_for_each_worker(16, []() -> Task {
    for (;;) {
      co_await bh::sleep_for(20us);
      operate();
    }
  });
  return steady_rate();
}

// Coordination.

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

/// A sender and a receiver for each worker, all on one channel.
Figure channel() {
  auto& shared = make_apart<bh::Channel<int>>(1024);
  start_for_each_worker(1, [&] { return sending(shared); });
  start_for_each_worker(1, [&] { return receiving(shared); });
  return steady_rate();
}

/// Each pair has a channel of its own, with room for one item.
Figure channel_pairs() {
  for (int pair = 0; pair < subject.workers; ++pair) {
    auto& own = make_apart<bh::Channel<int>>(1);
    start(sending(own));
    start(receiving(own));
  }
  return steady_rate();
}

Task acquiring(bh::Semaphore& permits) {
  for (;;) {
    const auto permit = co_await permits.acquire();
    operate();
  }
}

/// Every worker uses one semaphore, which never runs out.
Figure semaphore() {
  auto& shared = make_apart<bh::Semaphore>(ample_permits);
  start_for_each_worker(1, [&] { return acquiring(shared); });
  return steady_rate();
}

Task acquiring_own() { co_await acquiring(make_apart<bh::Semaphore>(1)); }

/// Each worker's job has a semaphore of its own, which leaves only the cost of a cancellable wait.
Figure waits_many_jobs() {
  start_for_each_worker(1, acquiring_own);
  return steady_rate();
}

/// The same as children of one job, whose stop they all share.
Figure waits_one_job() {
  Tasks children;
  std::generate_n(std::back_inserter(children), subject.workers, acquiring_own);
  start(as_one_job(std::move(children)));
  return steady_rate();
}

Task calling_through(bh::CircuitBreaker& guard) {
  for (;;) co_await guard.call([] { return one_operation(); });
}

/// Every worker calls through one closed circuit breaker.
Figure breaker() {
  auto& shared = make_apart<bh::CircuitBreaker>();
  start_for_each_worker(1, [&] { return calling_through(shared); });
  return steady_rate();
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

/// The steps of a request in examples/backend, without its IO.
Figure request() {
  auto& places = make_apart<bh::Semaphore>(ample_permits);
  auto& guard = make_apart<bh::CircuitBreaker>();
  start_for_each_worker(2, [&] { return serving(places, guard); });
  return steady_rate();
}

// IO.

Task reading(const bh::File& source) {
  std::array<std::byte, 64> buffer;
  for (;;) {
    co_await source.read(buffer, 0);
    operate();
  }
}

/// Jobs read the start of one cached file.
Figure file() {
  bh::Runtime& runtime = *subject.runtime;
  const auto& shared = *new bh::File(runtime.run(runtime.io().open("/proc/self/exe")));
  start_for_each_worker(4, [&] { return reading(shared); });
  return steady_rate();
}

struct EchoOptions {
  bool try_inline = false;
  bool has_timeout = false;
};

Task receive_once(const bh::Socket& end, std::span<std::byte> buffer) {
  co_await end.receive(buffer);
}

Task echoing(bh::Socket end, bool sends_first, bool has_timeout) {
  std::array<std::byte, 16> message{};
  if (sends_first) co_await end.send_all(message);
  for (;;) {
    if (has_timeout) {
      co_await bh::with_timeout(long_timeout, receive_once(end, message));
    } else {
      co_await end.receive(message);
    }
    operate();
    co_await end.send_all(message);
  }
}

/// It differs between processes, but has one length, so that every run does the same work on it.
bh::Address private_address() {
  char text[64];
  std::snprintf(text, sizeof text, "unix:@bulkhead-cores-%07d", getpid());
  return bh::Address::parse(text);
}

bh::Task<Tasks> connect_all(EchoOptions options) {
  bh::IoPool& io = subject.runtime->io();
  const bh::Address address = private_address();
  const bh::Listener listener =
      co_await io.listen(address, {.accepted = {.try_inline = options.try_inline}});
  Tasks ends;
  for (int left = 4 * subject.workers; left > 0; --left) {
    bh::Socket client = co_await io.connect(address, {.try_inline = options.try_inline});
    ends.push_back(echoing(std::move(client), true, options.has_timeout));
    ends.push_back(echoing(co_await listener.accept(), false, options.has_timeout));
  }
  co_return ends;
}

/// Both ends of four Unix connections for each worker, not yet started.
Tasks echo_tasks(EchoOptions options = {}) { return subject.runtime->run(connect_all(options)); }

Figure echo_rate(EchoOptions options) {
  for (Task& end : echo_tasks(options)) start(std::move(end));
  return steady_rate();
}

/// Each end of each connection is a job that echoes.
Figure socket() { return echo_rate({}); }

/// The same, with each call tried on the worker first.
Figure socket_inline() { return echo_rate({.try_inline = true}); }

/// The same as `socket`, with a timeout on each receive.
Figure socket_timeout() { return echo_rate({.has_timeout = true}); }

/// All of the ends are children of one job.
Figure socket_one_job() {
  start(as_one_job(echo_tasks()));
  return steady_rate();
}

Task posting(Tasks jobs) {
  for (Task& job : jobs) post_job(std::move(job));
  co_return;
}

/// One job posts all of the ends, as a server's accept loop does.
Figure socket_one_acceptor() {
  start(posting(echo_tasks()));
  return steady_rate();
}

// Waking.

/// When each piece began, or zero.
constinit std::array<Apart<Time>, max_workers> piece_began{};

/// Outlasts the window, so that each piece needs a worker of its own.
void long_piece(int index) {
  piece_began[index].value = virtual_now();
  count_operation();
  for (int step = 0; step < 1000; ++step) compute(10'000);
}

/// With every worker asleep, the time from `hand_out` until the last of them has begun a piece.
Figure time_to_wake_all(void (*hand_out)()) {
  std::this_thread::sleep_for(2ms);
  open_window();
  const Time began = virtual_now();
  hand_out();
  std::this_thread::sleep_for(5ms);
  Time last = began;
  for (const auto& [time] : std::span(piece_began).first(subject.workers)) {
    if (time == 0) return {std::numeric_limits<double>::infinity(), Figure::Unit::microseconds};
    last = std::max(last, time);
  }
  return {static_cast<double>(last - began) / (1000 * nanosecond), Figure::Unit::microseconds};
}

/// A thread outside the runtime posts a piece for each worker.
Figure wake_posts() {
  return time_to_wake_all([] {
    for (int index = 0; index < subject.workers; ++index) {
      post_job([index] { long_piece(index); });
    }
  });
}

/// One job loops over the pieces.
Figure wake_loop() {
  return time_to_wake_all([] {
    post_job([] { bh::parallel_for(0, subject.workers, [](int index) { long_piece(index); }); });
  });
}

/// `await`, with the mistake that budgets exist to catch. check-planted looks for the marked line.
Figure planted_counter() {
  static constinit Apart<std::atomic<long>> counter{};
  start_for_each_worker(1, []() -> Task {
    for (;;) {
      co_await one_operation();
      counter.value.fetch_add(1, std::memory_order_relaxed);  // Planted.
    }
  });
  return steady_rate();
}

// `bulkhead-manycore --print-budgets` prints these rows from the current figures.
constexpr Scenario table[] = {
    {"await", await, {0.05, 0.05}},
    {"join", join, {0.05, 0.05}},
    {"when_all_tree", when_all_tree, {0.05, 0.05}},
    {"when_all", when_all, {0.05, 0.05}},
    {"parallel_for", parallel_for, {2472.29, 22.79}},
    {"spawn", spawn, {32.80, 0.82}},
    {"spawn_many", spawn_many, {6.60, 0.08}},
    {"post", post, {0.13, 0.06}},
    {"post_timeout", post_timeout, {0.20, 0.09}},
    {"post_beside_timeouts", post_beside_timeouts, {0.14, 0.06}},
    {"submit_await", submit_await, {0.21, 0.06}},
    {"submit_get", submit_get, {54.91, 0.98}},
    {"on", on, {0.51, 0.10}},
    {"on_blocking", on_blocking, {97.38, 1.36}},
    {"yield", yield, {0.13, 0.06}},
    {"context", context, {2.49, 1.34}},
    {"with_timeout", with_timeout, {0.05, 0.05}},
    {"sleep", sleep, {2.40, 0.09}},
    {"channel", channel, {8.01, 1.23}},
    {"channel_pairs", channel_pairs, {0.13, 0.06}},
    {"semaphore", semaphore, {0.05, 0.05}},
    {"waits_many_jobs", waits_many_jobs, {0.05, 0.05}},
    {"waits_one_job", waits_one_job, {0.17, 0.06}},
    {"breaker", breaker, {0.05, 0.05}},
    {"request", request, {0.52, 0.10}},
    {"file", file, {45.07, 0.81}},
    {"socket", socket, {105.78, 1.58}},
    {"socket_inline", socket_inline, {56.69, 1.24}},
    {"socket_timeout", socket_timeout, {141.18, 1.53}},
    {"socket_one_job", socket_one_job, {104.23, 1.67}},
    {"socket_one_acceptor", socket_one_acceptor, {109.71, 1.63}},
    {"wake_posts", wake_posts, {40.74, 1.24}},
    {"wake_loop", wake_loop, {65.53, 1.42}},
};

static_assert(table[0].run == await);
constexpr Scenario planted{"planted_counter", planted_counter, table[0].budget};

}  // namespace scenario
}  // namespace

std::span<const Scenario> standard_scenarios() noexcept { return scenario::table; }

const Scenario* find_scenario(std::string_view name) noexcept {
  if (name == scenario::planted.name) return &scenario::planted;
  for (const Scenario& candidate : scenario::table) {
    if (name == candidate.name) return &candidate;
  }
  return nullptr;
}

}  // namespace manycore
