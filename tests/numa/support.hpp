#pragma once

#include <algorithm>
#include <barrier>
#include <map>

#include "tests/support/runtime.hpp"
#include "tests/topology/support.hpp"

// Scenarios that run both on described machines and on real ones. `where` names the caller's node:
// the runtime's word on the former, the kernel's on the latter.

namespace test {

using Where = int (*)();

inline std::map<int, std::ptrdiff_t> workers_by_node(const bh::Runtime& rt) {
  const bh::Plan plan = rt.plan();
  std::map<int, std::ptrdiff_t> workers;
  for (const bh::ThreadPlan& thread : plan.pool("cpu").threads) ++workers[thread.node];
  return workers;
}

inline bh::JobOptions only_on(int node) { return {.node = node, .strict_node = true}; }

/// Occupies every worker of one node while it lives.
class LoadedNode {
 public:
  LoadedNode(bh::Runtime& rt, int node) : started_(workers_by_node(rt).at(node)) {
    for (auto left = workers_by_node(rt).at(node); left > 0; --left) {
      auto hold = [this] {
        started_.count_down();
        gate_.wait();
      };
      jobs_.push_back(rt.cpu().submit(hold, only_on(node)));
    }
    started_.wait();
  }
  ~LoadedNode() {
    gate_.count_down();
    for (auto& job : jobs_) job.get();
  }

 private:
  std::latch started_;
  std::latch gate_{1};
  std::vector<bh::Future<void>> jobs_;
};

inline void check_strict_jobs_stay(bh::Runtime& rt, Where where) {
  for (const auto& [id, workers] : workers_by_node(rt)) {
    const int node = id;
    std::atomic<int> at_home{0};
    auto visit = [&] {
      std::this_thread::yield();  // Gives the other nodes' idle workers their chance.
      if (where() == node) ++at_home;
    };
    auto child = [&]() -> bh::Task<> {
      bh::parallel_for(0, 50, [&](int) { bh::join(visit, visit); });
      co_await bh::yield();
      visit();
      co_await bh::sleep_for(1us);
      visit();
    };
    auto job = [&]() -> bh::Task<> {
      co_await bh::when_all(child, child, child);
      co_await bh::with_task_group([&](bh::TaskGroup& group) -> bh::Task<> {
        for (int i = 0; i < 7; ++i) co_await group.spawn(child);
      });
    };
    rt.run(job, only_on(node));
    CHECK(at_home == 10 * 102);
  }
  CHECK(rt.cpu().stats().remote_steals == 0);
}

inline void check_idle_nodes_help(bh::Runtime& rt, Where where) {
  const int loaded = workers_by_node(rt).begin()->first;
  const bh::PartitionedArray<int> array(rt.cpu(), 10'000);
  bh::Future<int> strict;
  {
    const LoadedNode load(rt, loaded);
    strict = rt.cpu().submit(where, only_on(loaded));
    CHECK(rt.run(where, {.node = loaded}) != loaded);
    auto helped = [&](std::size_t) { return where() != loaded ? 1 : 0; };
    CHECK(array.reduce(0, helped, std::plus()) == 10'000);
    CHECK_FALSE(strict.ready());
  }
  CHECK(strict.get() == loaded);

  // These forks end only if every worker of every node takes one.
  const bh::Stats before = rt.cpu().stats();
  std::latch all(static_cast<std::ptrdiff_t>(before.threads));
  rt.run(
      [&] { bh::parallel_for(0U, before.threads, [&](std::size_t) { all.arrive_and_wait(); }); });
  CHECK(rt.cpu().stats().remote_steals > before.remote_steals);
}

/// The workers go in step, so no node is ever behind. Each needs the same number of chunks.
inline void check_balanced_loops_stay_home(bh::Runtime& rt, Where where) {
  const std::size_t workers = rt.cpu().stats().threads;
  bh::PartitionedArray<int> ran_on(rt.cpu(), workers * 4096);
  std::barrier step(static_cast<std::ptrdiff_t>(workers));
  for (int pass = 0; pass < 3; ++pass) {
    ran_on.for_each_index([&](std::size_t begin, std::size_t end) {
      std::fill(ran_on.begin() + begin, ran_on.begin() + end, where());
      step.arrive_and_wait();
    });
    for (const bh::ArrayPart& part : ran_on.parts()) {
      CHECK(std::count(ran_on.begin() + part.begin, ran_on.begin() + part.end, part.node) ==
            part.end - part.begin);
    }
  }
}

/// Jobs, forks, coroutines and an array, on every node that has workers.
inline void check_work_runs(bh::Runtime& rt) {
  auto half = [] { return bh::parallel_reduce(0, 1000, 0, [](int i) { return i; }, std::plus()); };
  for (const auto& [node, workers] : workers_by_node(rt)) {
    CHECK(rt.run(bh::when_all(half, half), only_on(node)) == std::tuple(499'500, 499'500));
  }
  const bh::Plan plan = rt.plan();
  for (const bh::Machine::Node& node : plan.machine.nodes) {
    CHECK(rt.run(half, {.node = node.id}) == 499'500);
  }
  const bh::PartitionedArray<std::size_t> array(rt.cpu(), 1000, std::identity());
  CHECK(array.parts().size() == workers_by_node(rt).size());
  auto element = [&](std::size_t i) { return array[i]; };
  CHECK(array.reduce(std::size_t{0}, element, std::plus()) == 499'500);
}

}  // namespace test
