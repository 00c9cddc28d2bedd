#include "bench/manycore/scenarios.hpp"

#include <atomic>

#include "bench/manycore/scenario_list.hpp"
#include "bench/manycore/scenario_tasks.hpp"

namespace manycore {
namespace scenario {
namespace {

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

}  // namespace
}  // namespace scenario

std::span<const Scenario> standard_scenarios() noexcept { return scenario::table; }

const Scenario* find_scenario(std::string_view name) noexcept {
  if (name == scenario::planted.name) return &scenario::planted;
  for (const Scenario& candidate : scenario::table) {
    if (name == candidate.name) return &candidate;
  }
  return nullptr;
}

}  // namespace manycore
