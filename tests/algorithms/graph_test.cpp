#include <algorithm>
#include <atomic>
#include <random>
#include <stdexcept>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

TEST_CASE("a graph computes what its nodes would in order, on each run") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt{test::workers(4)};
  for (int trial = 0; trial < 30; ++trial) {
    const std::size_t size = random() % 2000;
    std::vector<std::vector<std::size_t>> inputs(size);
    std::vector<std::uint64_t> values(size);
    const auto compute = [&](std::size_t node) {
      for (const std::size_t input : inputs[node]) values[node] = values[node] * 31 + values[input];
      values[node] += node;
    };
    bh::TaskGraph graph;
    std::vector<bh::TaskGraph::Node> nodes;
    for (std::size_t node = 0; node < size; ++node) {
      nodes.push_back(graph.add([&, node] { compute(node); }));
      for (std::size_t edges = node == 0 ? 0 : random() % 4; edges != 0; --edges) {
        inputs[node].push_back(node - 1 - random() % std::min<std::size_t>(node, 50));
        nodes[node].succeed(nodes[inputs[node].back()]);
      }
    }
    for (int run = 0; run < 3; ++run) {
      for (std::size_t node = 0; node < size; ++node) compute(node);
    }
    const auto expected = std::exchange(values, std::vector<std::uint64_t>(size));
    for (int run = 0; run < 3; ++run) rt.run([&] { graph.run(); });
    REQUIRE(graph.size() == size);
    REQUIRE(values == expected);
  }
}

TEST_CASE("independent nodes run at the same time, and may hold loops") {
  bh::Runtime rt{test::workers(3)};
  std::latch all(3);
  std::atomic<int> sum = 0;
  const auto branch = [&] {
    all.arrive_and_wait();
    bh::parallel_for(0, 1000, [&](int) { ++sum; });
  };
  bh::TaskGraph graph;
  const auto a = graph.add(branch), b = graph.add(branch), c = graph.add(branch);
  graph.add([own = std::make_unique<int>(1), &sum] { sum = *own; }).precede(a, b, c);
  graph.add([&] { sum = -sum; }).succeed(a, b, c);
  bh::TaskGraph moved = std::move(graph);
  rt.run([&] { moved.run(); });
  CHECK(sum == -3001);
}

TEST_CASE("a cycle is named, and nothing runs") {
  bh::Runtime rt{test::workers(1)};
  bh::TaskGraph graph;
  const auto never = [] { FAIL("it ran"); };
  const auto start = graph.add(never, "start"), load = graph.add(never, "load");
  const auto nameless = graph.add(never), solve = graph.add(never, "sol\nve");
  start.precede(load);
  load.precede(solve);
  solve.precede(nameless, graph.add(never, "behind"));
  nameless.precede(load);
  CHECK(load.name() == "load");
  CHECK_THROWS_WITH_AS(rt.run([&] { graph.run(); }),
                       R"(a TaskGraph has a cycle: "load" -> "sol\x0ave" -> node 2 -> "load")",
                       bh::UsageError);

  bh::TaskGraph loop;
  const auto only = loop.add(never);
  only.precede(only);
  CHECK_THROWS_WITH(rt.run([&] { loop.run(); }), "a TaskGraph has a cycle: node 0 -> node 0");
  CHECK_THROWS_AS(only.precede(start), bh::UsageError);
}

TEST_CASE("a graph skips what follows a failure, and runs whole the next time") {
  bh::Runtime rt{test::workers(1)};
  bool fails = true;
  std::string trace;
  bh::TaskGraph graph;
  const auto first = graph.add([&] { trace += 'a'; });
  const auto second = graph.add([&] { trace += fails ? throw std::runtime_error("b") : 'b'; });
  first.precede(second);
  graph.add([&] { trace += 'c'; }).succeed(first, second);
  CHECK_THROWS_WITH(rt.run([&] { graph.run(); }), "b");
  fails = false;
  rt.run([&] { graph.run(); });
  graph.add([&] { trace += '<'; }).precede(first);
  rt.run([&] { graph.run(); });
  CHECK(trace == "aabc<abc");
}

TEST_CASE("a running graph can be neither changed nor run, and needs a job") {
  bh::Runtime rt{test::workers(1)};
  bh::TaskGraph graph;
  CHECK_THROWS_AS(graph.run(), bh::UsageError);
  graph.add([&] {
    CHECK_THROWS_AS(graph.run(), bh::UsageError);
    CHECK_THROWS_AS(graph.add([] {}), bh::UsageError);
  });
  rt.run([&] { graph.run(); });
  CHECK(graph.size() == 1);
}

}  // namespace
