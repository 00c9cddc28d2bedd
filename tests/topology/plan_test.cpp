#include <sstream>

#include "runtime/topology/replan.hpp"
#include "tests/topology/support.hpp"

namespace {

using namespace test;
using doctest::Contains;

bh::Machine laptop() { return bh::Machine::from_description("pack:1 numa:1 core:4 pu:2"); }
bh::Machine two_sockets() {
  return bh::Machine::from_description("pack:2 numa:1 l3:2 core:4 pu:2");
}
bh::Machine eight_nodes() { return bh::Machine::from_description("pack:2 numa:4 core:4 pu:1"); }

bh::Config compute_only(std::vector<bh::CpuPoolConfig> pools) {
  return {.cpu = std::move(pools), .io = {}, .blocking = {}};
}

bh::PoolPlan alone(const bh::Machine& machine, const bh::CpuPoolConfig& pool) {
  return bh::make_plan(machine, compute_only({pool})).pools.at(0);
}

/// Of an IO pool, those of the threads that take sockets.
Ids nodes_of(const bh::PoolPlan& pool) {
  Ids nodes;
  for (const auto& thread : pool.threads) nodes.push_back(thread.node);
  nodes.resize(nodes.size() - pool.file_threads);
  std::ranges::sort(nodes);
  return nodes;
}

bool one_cpu_each(const bh::PoolPlan& pool) {
  return cpus_of(pool).size() == pool.threads.size() &&
         std::ranges::all_of(pool.threads, [](auto& thread) { return thread.cpus.size() == 1; });
}

doctest::String text(const bh::Plan& plan) {
  std::ostringstream out;
  out << plan;
  return out.str().c_str();
}

TEST_CASE("a laptop gets a worker on every CPU and keeps no core for IO") {
  const auto plan = bh::make_plan(laptop(), {});
  CHECK(one_cpu_each(plan.pool("cpu")));
  for (const auto& pool : plan.pools) CHECK(cpus_of(pool) == ids(0, 7));
  CHECK(plan.pool("io").threads.size() == 2);
  CHECK(plan.pool("io").file_threads == 1);
  CHECK(plan.pool("blocking").max_threads == 32);
  CHECK_FALSE(plan.pool("blocking").nice);
}

TEST_CASE("two sockets each keep a core for IO, and the printout says so") {
  auto machine = two_sockets();
  CHECK(Contains("no thread is really pinned").checkWith(text(bh::make_plan(machine, {}))));
  machine.is_this_host = true;
  const auto plan = bh::make_plan(machine, {});
  CHECK(plan.service.cpus == Ids{14, 15, 30, 31});
  CHECK(plan.pool("cpu").threads.at(8).cache_group == 8);
  CHECK(text(plan) == R"(machine: CPUs 0-31 (16 cores, 4 cache groups, 2 nodes)
  - IO and blocking threads get CPUs 14-15,30-31: one core in 16 on nodes with 8 or more cores
compute pool "cpu": 28 workers
  node 0: 14 workers, one on each of CPUs 0-13
  node 1: 14 workers, one on each of CPUs 16-29
  - one worker for each CPU that it may use
  - they fill their CPUs, so each is pinned to one
IO pool "io": 2 threads
  node 0: 1 thread on CPUs 14-15
  node 1: 1 thread on CPUs 30-31
  - one thread for each node that has workers
  - it runs on the cores kept for IO
blocking pool "blocking": up to 128 threads at nice 10
  across nodes: CPUs 14-15,30-31
  - 4 threads for each usable CPU, and at least 16
  - it runs on the cores kept for IO
  - its priority is lower, so that IO threads there come first
)");
}

TEST_CASE("one core in sixteen, rounded up, is kept on nodes of eight or more") {
  for (const auto& [cores, kept] : {std::pair{7, 0U}, {8, 1U}, {16, 1U}, {17, 2U}, {64, 4U}}) {
    const auto machine = bh::Machine::from_description("core:" + std::to_string(cores) + " pu:1");
    CHECK(bh::make_plan(machine, {}).io_cpus.size() == kept);
  }
}

TEST_CASE("an IO pool has a thread for each kept core, unless it is told otherwise") {
  const auto machine = bh::Machine::from_description("pack:2 numa:1 core:64 pu:2");
  const auto nodes_of_threads = [&](const bh::IoPoolConfig& io) {
    const bh::Plan plan = bh::make_plan(machine, {.io = {io}});
    Ids nodes;
    for (const bh::ThreadPlan& thread : plan.pool("io").threads) nodes.push_back(thread.node);
    std::ranges::sort(nodes);
    return nodes;
  };
  CHECK(nodes_of_threads({}) == Ids{0, 0, 0, 0, 1, 1, 1, 1});
  CHECK(nodes_of_threads({.nodes = {1}}) == Ids{1, 1, 1, 1});
  CHECK(nodes_of_threads({.threads = 2}) == Ids{0, 1});
  CHECK(nodes_of_threads({.cpus = {2, 4}}) == Ids{0});
}

TEST_CASE("the cores kept for IO follow the pools, the quota and io_cores") {
  auto machine = two_sockets();
  CHECK(bh::make_plan(machine, {.io = {}, .blocking = {}}).io_cpus.empty());
  CHECK(bh::make_plan(machine, {.io_cores = 0}).io_cpus.empty());
  CHECK(bh::make_plan(machine, {.io = {{.cpus = {2}}}}).io_cpus == Ids{2, 3, 30, 31});
  CHECK(bh::make_plan(machine, {.cpu = {{.cpus = {15}}}}).io_cpus == Ids{12, 13, 30, 31});
  machine.cpu_quota = 31.5;
  CHECK(bh::make_plan(machine, {}).io_cpus.empty());
  CHECK(bh::make_plan(machine, {.io_cores = 2}).io_cpus == Ids{12, 13, 14, 15, 28, 29, 30, 31});
}

TEST_CASE("blocking threads yield to IO threads whatever the process's own priority") {
  auto machine = two_sockets();
  machine.nice = 15;
  CHECK(bh::make_plan(machine, {}).pool("blocking").nice == 19);
  CHECK(bh::make_plan(machine, {.blocking = {{.nice = 16}}}).pool("blocking").nice == 16);
}

TEST_CASE("a blocking pool's default limit is at least 16 and at least its minimum") {
  const auto machine = bh::Machine::from_description("pu:2");
  CHECK(bh::make_plan(machine, {}).pools[2].max_threads == 16);
  CHECK(bh::make_plan(machine, {.blocking = {{.min_threads = 40}}}).pools[2].max_threads == 40);
  CHECK(bh::make_plan(machine, {.blocking = {{.max_threads = 3}}}).pools[2].max_threads == 3);
}

TEST_CASE("workers follow the CPU quota and are never none, but an explicit count wins") {
  auto machine = laptop();
  for (const auto& [quota, workers] : {std::pair{0.01, 1U}, {0.5, 1U}, {1.5, 2U}, {1e30, 8U}}) {
    machine.cpu_quota = quota;
    CHECK(alone(machine, {}).threads.size() == workers);
    CHECK(alone(machine, {.workers = 5}).threads.size() == 5);
  }
  machine.cpu_quota = 3.5;
  CHECK(Contains("sized to a CPU quota of 3.5").checkWith(text(bh::make_plan(machine, {}))));
  const auto plan = bh::make_plan(machine, compute_only({{"a"}, {"b", 3}}));
  CHECK(plan.pool("a").threads.size() == 1);
}

TEST_CASE("processes with few workers do not pile onto one CPU") {
  CHECK(alone(laptop(), {.workers = 1}).threads.at(0).cpus == ids(0, 7));
  auto machine = two_sockets();
  machine.caller_node = 1;
  for (const auto& worker : alone(machine, {.workers = 8}).threads) {
    CHECK(worker.cpus == ids(16, 31));
  }
}

TEST_CASE("physical cores fill before SMT siblings") {
  for (const std::size_t workers : {12, 16, 20}) {
    const Ids nodes = nodes_of(alone(two_sockets(), {.workers = workers}));
    CHECK(std::ranges::count(nodes, 0) == workers / 2);
  }
  const auto plan = bh::make_plan(laptop(), compute_only({{"a", 2}, {"b", 2}}));
  CHECK(cpus_of(plan.pool("a")) == ids(0, 3));
  CHECK(cpus_of(plan.pool("b")) == ids(4, 7));
}

TEST_CASE("without smt a pool uses one CPU of each core and keeps the siblings idle") {
  const auto pool = alone(laptop(), {.smt = false});
  CHECK(one_cpu_each(pool));
  CHECK(cpus_of(pool) == Ids{0, 2, 4, 6});
  const auto plan = bh::make_plan(laptop(), compute_only({{.workers = 2, .smt = false}, {"rest"}}));
  CHECK(cpus_of(plan.pool("cpu")) == Ids{0, 2});
  CHECK(cpus_of(plan.pool("rest")) == ids(4, 7));
}

TEST_CASE("few workers take as few nodes as hold them, nearest to the caller first") {
  auto machine = eight_nodes();
  machine.caller_node = 5;
  machine.nodes[5].distances = {30, 30, 12, 30, 30, 10, 30, 30};
  const auto plan = bh::make_plan(machine, {.cpu = {{.workers = 6}}});
  CHECK(nodes_of(plan.pool("cpu")) == Ids{2, 2, 2, 5, 5, 5});
  CHECK(nodes_of(plan.pool("io")) == Ids{2, 5});
  std::erase_if(machine.cpus, [](auto& cpu) { return cpu.id > 20 && cpu.id < 24; });
  CHECK(nodes_of(alone(machine, {.workers = 3})) == Ids{2, 2, 2});
}

TEST_CASE("an automatic pool takes what explicit ones leave") {
  const auto plan = bh::make_plan(laptop(), compute_only({{"rest"}, {"fixed", 2}}));
  CHECK(cpus_of(plan.pool("fixed")) == ids(0, 1));
  CHECK(cpus_of(plan.pool("rest")) == ids(2, 7));
  for (const auto& pool : plan.pools) CHECK(one_cpu_each(pool));

  const auto halves = bh::make_plan(two_sockets(), compute_only({{"a"}, {.nodes = {0}}}));
  CHECK(cpus_of(halves.pool("a")) == ids(16, 31));
  CHECK(cpus_of(halves.pool("cpu")) == ids(0, 15));
}

TEST_CASE("pools share only when CPUs run out or their cpus say so") {
  const auto full = bh::make_plan(laptop(), compute_only({{"all", 8}, {"rest"}}));
  REQUIRE(full.pool("rest").threads.size() == 1);
  CHECK(cpus_of(full.pool("rest")) == ids(0, 7));
  CHECK(Contains("shares with another pool").checkWith(text(full)));
  const auto named = bh::make_plan(
      laptop(), compute_only({{.name = "a", .cpus = {1, 2, 2}}, {.name = "b", .cpus = {3, 2}}}));
  CHECK(cpus_of(named.pool("a")) == Ids{1, 2});
  CHECK(cpus_of(named.pool("b")) == Ids{2, 3});
}

TEST_CASE("workers may outnumber CPUs") {
  const Ids nodes = nodes_of(alone(two_sockets(), {.workers = 4096}));
  CHECK(std::ranges::count(nodes, 0) == 2048);
  CHECK(std::ranges::count(nodes, 1) == 2048);
}

TEST_CASE("a node without CPUs gets no thread, and one without memory borrows some") {
  auto machine = eight_nodes();
  std::erase_if(machine.cpus, [](auto& cpu) { return cpu.node == 0; });
  machine.nodes[3].has_memory = false;
  machine.nodes[3].distances[6] = 11;
  const auto plan = bh::make_plan(machine, {});
  CHECK(cpus_of(plan.pool("cpu")) == ids(4, 31));
  CHECK(nodes_of(plan.pool("io")) == ids(1, 7));
  CHECK(Contains("node 3 has no usable memory, so it draws on node 6").checkWith(text(plan)));
}

TEST_CASE("a machine with over 1,024 CPUs is filled") {
  const auto plan = bh::make_plan(bh::Machine::from_description("pack:8 numa:1 core:96 pu:2"), {});
  CHECK(plan.pool("cpu").threads.size() == 8 * 90 * 2);
  CHECK(one_cpu_each(plan.pool("cpu")));
  CHECK(plan.io_cpus.back() == 1535);
}

TEST_CASE("a setting that the machine cannot meet names itself and what is allowed") {
  const auto refused = [](const bh::Config& config, const char* message) {
    CHECK_THROWS_WITH_AS(bh::make_plan(two_sockets(), config), message, bh::UsageError);
  };
  refused({.cpu = {{.cpus = {1, -1}}}},
          R"(pool "cpu": .cpus has -1, but this process may use only CPUs 0-31)");
  refused({.io = {{.nodes = {2}}}},
          R"(pool "io": .nodes has 2, but this process has usable CPUs on only nodes 0-1)");
  refused({.blocking = {{.name = "a\n", .cpus = {0}, .nodes = {1}}}},
          R"(pool "a\x0a": .cpus has 0, but its .nodes allow only CPUs 16-31)");
  refused({.io_cores = 8},
          "Config::io_cores is 8, but at most 7 can be spared: the smallest node has 8 usable "
          "cores, and the workers need one");
  CHECK_THROWS_AS(bh::make_plan({}, {}), bh::UsageError);
  CHECK_THROWS_WITH_AS(bh::make_plan(laptop(), {}).pool("db"), Contains(R"(it has "cpu", "io")"),
                       bh::UsageError);
}

TEST_CASE("a resized pool goes around the others, and overlaps them only as far as it must") {
  auto config = compute_only({{"a", 2}, {"b", 2}});
  const auto plan = bh::make_plan(laptop(), config);
  const auto resized = [&](std::size_t workers) {
    config.cpu[1].workers = workers;
    const auto next = bulkhead::detail::replan(plan, config, "b");
    CHECK(next.pool("a").threads == plan.pool("a").threads);
    CHECK(next.pool("b").threads.size() == workers);
    return cpus_of(next.pool("b"));
  };
  CHECK(resized(1) == ids(4, 7));
  CHECK(resized(4) == ids(4, 7));
  CHECK(resized(5) == Ids{0, 4, 5, 6, 7});
}

TEST_CASE("IO and blocking pools are placed anew on the same kept cores") {
  const auto plan = bh::make_plan(two_sockets(), {});
  const bh::Config config{.io = {{.threads = 3}}, .blocking = {{.nodes = {1}}}};
  CHECK(nodes_of(bulkhead::detail::replan(plan, config, "io").pool("io")) == Ids{0, 0, 1});
  CHECK(cpus_of(bulkhead::detail::replan(plan, config, "blocking").pool("blocking")) ==
        Ids{30, 31});
}

}  // namespace
