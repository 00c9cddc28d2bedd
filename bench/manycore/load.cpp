#include "bench/manycore/load.hpp"

#include <algorithm>
#include <bulkhead/machine.hpp>
#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "bench/manycore/scenarios.hpp"

namespace manycore {
namespace {

bulkhead::Config configuration(int workers, int nodes) {
  const int cores = std::min(workers, 8);
  bulkhead::Config config;
  config.machine = std::make_shared<bulkhead::Machine>(bulkhead::Machine::from_description(
      "pack:" + std::to_string(nodes) + " numa:1 l3:" + std::to_string(workers / nodes / cores) +
      " core:" + std::to_string(cores) + " pu:1"));
  // Workers get every described core. Each other thread has a simulated core beside those.
  config.io_cores = 0;
  config.cpu[0].workers = workers;
  config.io[0].threads = (workers + 15) / 16;
  config.blocking[0].max_threads = workers;
  config.watch.stall_after = bulkhead::Duration::never();
  return config;
}

/// The library pins nothing on a described machine, so the simulator is told the plan.
void place_threads(const bulkhead::Plan& plan) {
  // Workers start node by node.
  for (int node = 0, rank = 0; node < subject.nodes; ++node) {
    for (const auto& worker : plan.pool("cpu").threads) {
      if (worker.node == node) place_thread("cpu", rank++, worker.cpus[0], node);
    }
  }
  constexpr int first_io_cpu = 900;
  for (int rank = 0; const auto& thread : plan.pool("io").threads) {
    place_thread("io", rank, first_io_cpu + rank, thread.node);
    ++rank;
  }
}

}  // namespace

void start_runtime(int workers) {
  subject.workers = workers;
  subject.nodes = workers > 64 ? 2 : 1;
  subject.runtime = new bulkhead::Runtime(configuration(workers, subject.nodes));
  subject.cpu = &subject.runtime->cpu();
  std::this_thread::sleep_for(std::chrono::microseconds(300));  // The threads name themselves.
  place_threads(subject.runtime->plan());
}

void start(bulkhead::Task<> job) {
  static Apart<int> started{};
  post_job(std::move(job), bulkhead::JobOptions{.node = started.value++ % subject.nodes});
}

Figure steady_rate() {
  std::this_thread::sleep_for(std::chrono::microseconds(1500));
  open_window();
  std::this_thread::sleep_for(std::chrono::microseconds(2000));
  return {rate_in_window(), Figure::Unit::millions_a_second};
}

}  // namespace manycore
