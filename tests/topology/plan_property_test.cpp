#include <map>
#include <random>

#include "runtime/topology/replan.hpp"
#include "tests/support/seed.hpp"
#include "tests/topology/support.hpp"

namespace {

using namespace test;

class Dice {
 public:
  int between(int low, int high) { return std::uniform_int_distribution(low, high)(engine_); }
  bool one_in(int odds) { return between(1, odds) == 1; }

  /// Sparse ids, uneven nodes, cores with and without siblings, nodes without CPUs or memory.
  bh::Machine machine() {
    bh::Machine machine;
    const int nodes = between(1, 4);
    const int most_siblings = one_in(8) ? 4 : between(1, 2);
    const bool uneven = one_in(3);
    for (int i = 0, node = 0, cpu = 0; i < nodes; ++i, node += between(1, 3)) {
      machine.nodes.push_back({node, !one_in(5), {}});
      for (int j = 0; j < nodes; ++j) {
        machine.nodes.back().distances.push_back(i == j ? 10 : between(11, 40));
      }
      if (one_in(2)) machine.caller_node = node;
      for (int cores = between(i == 0, 10); cores > 0; --cores) {
        const int core = cpu;
        for (int n = uneven ? between(1, most_siblings) : most_siblings; n > 0; --n) {
          machine.cpus.push_back({cpu, core, node * 100 + cores / 4, node});
          cpu += between(1, 3);
        }
      }
    }
    if (one_in(4)) machine.cpu_quota = between(1, 200) / 10.0;
    return machine;
  }

  template <class Pool>
  void confine(Pool& pool, const bh::Machine& machine) {
    const bool by_node = one_in(2);
    for (int n = one_in(2) ? between(1, 3) : 0; n > 0; --n) {
      const auto& cpu = machine.cpus[between(0, static_cast<int>(machine.cpus.size()) - 1)];
      by_node ? pool.nodes.push_back(cpu.node) : pool.cpus.push_back(cpu.id);
    }
  }

  bh::Config config(const bh::Machine& machine, bool plain) {
    bh::Config config{.cpu = {}};
    for (int n = between(1, 4); n > 0; --n) {
      auto& pool = config.cpu.emplace_back();
      pool.name = std::to_string(n);
      pool.workers = one_in(3) ? 0 : between(1, one_in(4) ? 50 : 8);
      if (plain) continue;
      pool.smt = !one_in(3);
      confine(pool, machine);
    }
    config.io[0].threads = between(0, 3);
    if (!plain) confine(config.io[0], machine);
    if (!plain) confine(config.blocking[0], machine);
    return config;
  }

 private:
  std::mt19937_64 engine_{seed()};
};

bool has(const Ids& all, int id) { return std::ranges::find(all, id) != all.end(); }

template <class Pool>
void check_confined(const bh::Plan& plan, const Pool& config) {
  const auto& pool = plan.pool(config.name);
  REQUIRE_FALSE(pool.threads.empty());
  REQUIRE_FALSE(pool.reasons.empty());
  for (const auto& thread : pool.threads) {
    REQUIRE_FALSE(thread.cpus.empty());
    for (const int id : thread.cpus) {
      const auto cpu = std::ranges::find(plan.machine.cpus, id, &bh::Machine::Cpu::id);
      REQUIRE((cpu != plan.machine.cpus.end()));
      REQUIRE((config.cpus.empty() || has(config.cpus, id)));
      REQUIRE((config.nodes.empty() || has(config.nodes, cpu->node)));
      REQUIRE((pool.kind == bh::PoolKind::blocking || thread.node == cpu->node));
    }
  }
}

void check_workers(const bh::Plan& plan, const bh::CpuPoolConfig& config) {
  check_confined(plan, config);
  const auto& pool = plan.pool(config.name);
  if (config.workers != 0) REQUIRE(pool.threads.size() == config.workers);
  const Ids cpus = cpus_of(pool);
  std::set<int> cores;
  for (const auto& cpu : plan.machine.cpus) {
    if (!has(cpus, cpu.id)) continue;
    REQUIRE((cores.insert(cpu.core).second || config.smt));
    REQUIRE_FALSE(has(plan.io_cpus, cpu.id));
  }
  // No set of CPUs is crowded unless the whole pool is.
  if (pool.threads.size() > cpus.size()) return;
  for (const auto& thread : pool.threads) {
    REQUIRE(std::ranges::count(pool.threads, thread) <= thread.cpus.size());
  }
}

TEST_CASE("any plan keeps each pool inside the machine and its own settings") {
  Dice dice;
  for (int round = 0; round < 500; ++round) {
    const auto machine = dice.machine();
    auto config = dice.config(machine, false);
    const auto plan = bh::make_plan(machine, config);
    CAPTURE(plan);
    for (const auto& pool : config.cpu) check_workers(plan, pool);
    check_confined(plan, config.io[0]);
    check_confined(plan, config.blocking[0]);

    config.cpu[0].workers = dice.between(0, 20);
    const auto next = bulkhead::detail::replan(plan, config, config.cpu[0].name);
    CAPTURE(next);
    check_workers(next, config.cpu[0]);
    for (std::size_t i = 1; i < plan.pools.size(); ++i) {
      REQUIRE((next.pools[i].threads == plan.pools[i].threads));
    }
  }
}

TEST_CASE("while there are enough CPUs, pools are disjoint and automatic ones use the rest") {
  Dice dice;
  for (int round = 0; round < 500; ++round) {
    const auto machine = dice.machine();
    const auto config = dice.config(machine, true);
    const auto plan = bh::make_plan(machine, config);
    CAPTURE(plan);
    const std::size_t usable = machine.cpus.size() - plan.io_cpus.size();
    std::size_t least = 0;
    std::size_t workers = 0;
    std::map<int, int> users;
    for (const auto& pool : config.cpu) {
      least += std::max<std::size_t>(pool.workers, 1);
      workers += plan.pool(pool.name).threads.size();
      for (const int cpu : cpus_of(plan.pool(pool.name))) ++users[cpu];
    }
    if (least > usable) continue;
    REQUIRE(users.size() >= workers);
    for (const auto& [cpu, pools] : users) REQUIRE(pools == 1);
    if (std::ranges::count(config.cpu, 0U, &bh::CpuPoolConfig::workers) == 0) continue;
    const auto affordable = static_cast<std::size_t>(machine.cpu_quota.value_or(1e6) + 0.95);
    REQUIRE(workers == std::max(least, std::min(usable, affordable)));
  }
}

}  // namespace
