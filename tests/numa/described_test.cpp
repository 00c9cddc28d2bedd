// Scheduling across the nodes of described machines, which any host can run.

#include <random>
#include <stdexcept>

#include "runtime/scheduler/frame_arenas.hpp"
#include "runtime/scheduler/worker.hpp"
#include "tests/numa/support.hpp"
#include "tests/support/seed.hpp"
#include "tests/support/skip.hpp"

namespace {

using namespace test;

bh::Config on(bh::Machine machine, bh::CpuPoolConfig pool = {}) {
  return {.cpu = {std::move(pool)},
          .io = {},
          .blocking = {},
          .machine = std::make_shared<bh::Machine>(std::move(machine))};
}

bh::Machine nodes(int count, int cores) {
  return bh::Machine::from_description("pack:" + std::to_string(count) +
                                       " numa:1 core:" + std::to_string(cores) + " pu:1");
}

int own_node() { return bh::this_task::node(); }

int own_cache_group() {
  return static_cast<bh::detail::Worker*>(bh::detail::this_thread.queues)->cache_group;
}

TEST_CASE("a thief tries its cache group, then its node, then the other nodes by distance") {
  bh::Machine machine = bh::Machine::from_description("pack:3 numa:1 l3:2 core:2 pu:1");
  machine.nodes[0].distances = {10, 30, 20};
  bh::Runtime rt(on(machine));

  // Eleven workers each offer one fork and stand still, and the twelfth takes them all.
  std::latch holds_slot(12);
  std::latch offered(11);
  std::latch stolen(11);
  std::atomic<int> thiefs_group{-1};
  Ids distances;
  auto play = [&] {
    int none = -1;
    const bool is_thief =
        own_node() == 0 && thiefs_group.compare_exchange_strong(none, own_cache_group());
    holds_slot.arrive_and_wait();
    if (is_thief) return offered.wait();
    const int distance =
        own_cache_group() == thiefs_group ? 0 : machine.nodes[0].distances[own_node()];
    bh::join(
        [&] {
          offered.count_down();
          stolen.wait();
        },
        [&] {
          distances.push_back(distance);
          stolen.count_down();
        });
  };
  for (int i = 0; i < 12; ++i) REQUIRE(rt.cpu().post(play) == bh::Status::ok);
  rt.cpu().wait_idle();
  CHECK(distances == Ids{0, 10, 10, 20, 20, 20, 20, 30, 30, 30, 30});
  CHECK(rt.cpu().stats().local_steals == 3);
  CHECK(rt.cpu().stats().remote_steals == 8);
}

TEST_CASE("a strict job stays on its node, with its forks and children") {
  bh::Runtime rt(on(nodes(2, 2)));
  check_strict_jobs_stay(rt, own_node);
}

TEST_CASE("an idle node helps a loaded one") {
  bh::Runtime rt(on(nodes(2, 2)));
  check_idle_nodes_help(rt, own_node);
}

TEST_CASE("a pool moves between nodes under load, and loses no job") {
  std::mt19937_64 random(seed());
  bh::Runtime rt(on(nodes(3, 2)));
  const bh::PartitionedArray<int> ones(rt.cpu(), 500, [](std::size_t) { return 1; });
  auto sum = [&]() -> bh::Task<int> {
    co_await bh::yield();
    co_return ones.reduce(0, [&](std::size_t i) { return ones[i]; }, std::plus());
  };
  std::vector<bh::Future<int>> jobs;
  for (const Ids& to : {Ids{0}, Ids{2}, Ids{0, 1}, Ids{1, 2}, Ids{0, 1, 2}}) {
    for (const auto& [node, workers] : workers_by_node(rt)) {
      for (int i = 0; i < 20; ++i) {
        jobs.push_back(rt.cpu().submit(sum, {.node = node, .strict_node = random() % 2 == 0}));
      }
    }
    bh::CpuPoolConfig config = rt.cpu().config();
    config.nodes = to;
    config.workers = 2 * to.size();
    rt.cpu().reconfigure(config);
    CHECK(workers_by_node(rt).size() == to.size());
    for (const int node : to) CHECK(rt.run(own_node, only_on(node)) == node);
    if (to.size() == 1) CHECK_THROWS_AS(rt.run(own_node, only_on(1)), bh::UsageError);
  }
  for (auto& job : jobs) CHECK(job.get() == 500);
  rt.cpu().wait_idle();
  check_balanced(rt.cpu().stats());
}

TEST_CASE("work runs on odd topologies") {
  bh::Machine machine = nodes(3, 2);
  bh::CpuPoolConfig pool;
  SUBCASE("a node without memory") { machine.nodes[1].has_memory = false; }
  SUBCASE("a node without CPUs") {
    std::erase_if(machine.cpus, [](const bh::Machine::Cpu& cpu) { return cpu.node == 0; });
  }
  SUBCASE("overlapping nodes") {
    machine = bh::Machine::from_description("pack:2 [numa] [numa] core:2 pu:1");
  }
  SUBCASE("sparse ids") {
    for (auto& node : machine.nodes) node.id = 100 * node.id + 8;
    for (auto& cpu : machine.cpus) cpu = {37 * cpu.id + 5, cpu.core, 0, 100 * cpu.node + 8};
    machine.caller_node = 8;
  }
  SUBCASE("over 1,024 CPUs") {
    machine = nodes(4, 300);
    pool.cpus = {0, 500, 1100, 1199};
  }
  bh::Runtime rt(on(machine, pool));
  CHECK(workers_by_node(rt).size() >= 2);
  check_work_runs(rt);
}

TEST_CASE("an array is divided by each node's workers, alike for any type") {
  bh::Runtime rt(on(nodes(3, 3), {.cpus = {0, 6, 7, 8}}));
  const bh::PartitionedArray<char> bytes(rt.cpu(), 1000);
  const bh::PartitionedArray<std::string> strings(rt.cpu(), 1000);
  const std::vector<bh::ArrayPart> expected{{0, 0, 250}, {2, 250, 1000}};
  CHECK(std::ranges::equal(bytes.parts(), expected));
  CHECK(std::ranges::equal(strings.parts(), expected));
  CHECK_THROWS_AS(bh::PartitionedArray<int>(rt.cpu(), SIZE_MAX / 2), std::bad_alloc);
}

TEST_CASE("a balanced loop runs each part on its node, on every pass") {
  bh::Runtime rt(on(nodes(3, 2)));
  check_balanced_loops_stay_home(rt, own_node);
}

TEST_CASE("a node helps with the far end of a part, once its own is done") {
  bh::Runtime rt(on(nodes(2, 1)));
  const bh::PartitionedArray<int> array(rt.cpu(), 32);
  std::latch both_started(2);
  std::latch others_done(31);
  Ids helpers_order;
  array.for_each_index([&](std::size_t i) {
    if (i % 16 == 0) both_started.arrive_and_wait();
    if (i == 0) return others_done.wait();
    helpers_order.push_back(static_cast<int>(i));
    others_done.count_down();
  });
  Ids expected = ids(16, 31);
  for (int i = 15; i > 0; --i) expected.push_back(i);
  CHECK(helpers_order == expected);
}

TEST_CASE("loops cover any length once, and a reduction keeps its operands' order") {
  std::mt19937_64 random(seed());
  bh::Runtime rt(on(nodes(3, 2)));
  for (std::size_t round = 0; round < 40; ++round) {
    const std::size_t size = round < 10 ? round : random() % 5000;
    bh::PartitionedArray<char> text(rt.cpu(), size, [](std::size_t i) { return char(i % 97); });
    text.for_each_index([&](std::size_t i) { ++text[i]; });
    std::string expected;
    for (std::size_t i = 0; i < size; ++i) expected += char(i % 97 + 1);
    auto one = [&](std::size_t i) { return std::string(1, text[i]); };
    auto many = [&](std::size_t begin, std::size_t end) {
      return std::string(text.begin() + begin, text.begin() + end);
    };
    REQUIRE(text.reduce(std::string(), one, std::plus()) == expected);
    REQUIRE(text.reduce(std::string(), many, std::plus()) == expected);
  }
}

TEST_CASE("an array's loops run in its own pool, whoever calls them") {
  bh::Config config = on(nodes(2, 2));
  config.cpu.push_back({.name = "other", .workers = 1});
  config.blocking = {{}};
  bh::Runtime rt(config);
  const bh::PartitionedArray<int> array(rt.cpu(), 100);
  auto count = [&] {
    auto in_pool = [](std::size_t) { return bh::this_task::pool_name() == "cpu" ? 1 : 0; };
    return array.reduce(0, in_pool, std::plus());
  };
  CHECK(count() == 100);
  CHECK(rt.run([&]() -> bh::Task<int> { co_return count(); }) == 100);
  CHECK(rt.blocking().run(count) == 100);
  CHECK(rt.cpu("other").run(bh::on(rt.cpu(), count)) == 100);
  CHECK_THROWS_WITH_AS(rt.cpu("other").run(count), doctest::Contains("on(its_pool"),
                       bh::UsageError);
}

TEST_CASE("a failure or a stop ends an array's loop between chunks") {
  bh::Runtime rt(on(nodes(2, 1), {.workers = 1}));
  const bh::PartitionedArray<int> array(rt.cpu(), 16);
  const std::stop_source source;
  int calls = 0;
  auto fail = [&](std::size_t) {
    if (++calls == 3) throw std::runtime_error("third");
  };
  auto stop = [&](std::size_t) {
    if (++calls == 5) source.request_stop();
  };
  CHECK_THROWS_WITH(array.for_each_index(fail), "third");
  CHECK_THROWS_AS(rt.run([&] { array.for_each_index(stop); }, {.stop_token = source.get_token()}),
                  bh::Cancelled);
  CHECK(calls == 5);
}

TEST_CASE("an array destroys each element that it made, even if making another throws") {
  bh::Runtime rt(on(nodes(2, 2)));
  using Array = bh::PartitionedArray<std::shared_ptr<int>>;
  auto token = std::make_shared<int>();
  auto make = [&](std::size_t i) { return i != 777 ? token : throw std::runtime_error("777"); };
  CHECK_THROWS_WITH(Array(rt.cpu(), 1000, make), "777");
  CHECK(token.use_count() == 1);

  Array array(rt.cpu(), 500, make);
  Array moved = std::exchange(array, {});
  CHECK(array.empty());
  CHECK(token.use_count() == 501);
  moved = {};
  CHECK(token.use_count() == 1);
}

TEST_CASE("a worker on one of several nodes never reuses a frame from elsewhere") {
  struct Frame : bh::detail::Pooled {
    char bytes[200];
  };
  using Frames = std::vector<std::unique_ptr<Frame>>;
  auto make = [] {
    Frames frames(5000);
    for (auto& frame : frames) frame = std::make_unique<Frame>();
    return frames;
  };
  auto from_heap = [](const auto& frame) {
    return bh::detail::FrameArenas::holding(frame.get()) == bh::detail::FrameArenas::none;
  };
  bh::Runtime rt(on(nodes(2, 1)));
  if (rt.run([&] { return make(), bh::detail::frame_cache.node_mask == 0; })) {
    return skip("frames come from the heap under a sanitizer, or without address space");
  }

  // Nor may those that it gives away be lost: it keeps getting the same ones back.
  std::set<const Frame*> seen;
  for (int round = 0; round < 10; ++round) {
    Frames foreign = make();
    auto exchange = [&] {
      foreign.clear();
      return make();
    };
    const Frames own = rt.run(exchange, only_on(0));
    CHECK(std::ranges::none_of(own, from_heap));
    for (const auto& frame : own) seen.insert(frame.get());
  }
  CHECK(seen.size() < 25'000);
}

}  // namespace
