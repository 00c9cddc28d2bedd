// scope and parallel_for_each.

#include <algorithm>
#include <atomic>
#include <list>
#include <numeric>
#include <random>
#include <ranges>
#include <sstream>
#include <stdexcept>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

/// Visits the nodes of a tree that the seed shapes, and spawns from every kind of place.
class SpawningTree {
 public:
  SpawningTree(std::uint64_t seed, std::size_t nodes) : visits(nodes), seed_(seed) {}

  void visit(bh::Spawner& spawner, std::size_t node) {
    ++visits[node];
    const auto spawn = [&, this](std::size_t child) {
      const std::size_t next = 3 * node + 1 + child;
      if (next < visits.size()) spawner.spawn([this, &spawner, next] { visit(spawner, next); });
    };
    switch (std::minstd_rand(static_cast<unsigned>(seed_ + node * 7919))() % 7) {
      case 0:
        return bh::parallel_for(0, std::size_t{3}, spawn);
      case 1:
        spawn(0);
        return void(bh::join([&] { spawn(1); }, [&] { spawn(2); }));
      case 2:
        return bh::scope([&](bh::Spawner& inner) {
          inner.spawn([&] { spawn(0); });
          spawn(1);
          inner.spawn([&] { spawn(2); });
        });
      case 3:
        // A scope that must wait, above the fork of a join.
        return void(bh::join(
            [&] {
              bh::scope([&](bh::Spawner& inner) {
                bh::parallel_for(0U, 2U, [&](std::size_t child) {
                  inner.spawn([&, child] { bh::join([] {}, [&] { spawn(child); }); });
                });
              });
            },
            [&] { spawn(2); }));
      case 4:
        bh::parallel_for(0, 100, [](int) {});
        break;
      default:
        break;
    }
    for (std::size_t child = 0; child < 3; ++child) spawn(child);
  }

  std::vector<int> visits;

 private:
  std::uint64_t seed_;
};

TEST_CASE("a scope runs each call once, from wherever it was spawned") {
  std::mt19937_64 random(test::seed());
  for (const std::size_t workers : {1, 2, 5}) {
    bh::Runtime rt{test::workers(workers)};
    for (int trial = 0; trial < 30; ++trial) {
      SpawningTree tree(random(), 1 + random() % 5000);
      const auto run = [&] { bh::scope([&](bh::Spawner& spawner) { tree.visit(spawner, 0); }); };
      trial % 2 == 0 ? rt.run(run) : rt.cpu().enter(run);
      REQUIRE(std::ranges::count(tree.visits, 1) == std::ssize(tree.visits));
    }
  }
}

TEST_CASE("a scope runs serially under caller_runs") {
  bh::Runtime rt{{.cpu = {{.workers = 1, .capacity = 0, .when_full = bh::WhenFull::caller_runs}}}};
  const test::Blocker blocker(rt.cpu());
  SpawningTree tree(test::seed(), 3000);
  rt.run([&] { bh::scope([&](bh::Spawner& spawner) { tree.visit(spawner, 0); }); });
  CHECK(std::ranges::count(tree.visits, 1) == 3000);
}

TEST_CASE("spawned calls that need each other run at the same time, wherever they were spawned") {
  bh::Runtime rt{{.cpu = {{.workers = 9, .idle_spin = 0s}}}};
  for (int round = 0; round < 30; ++round) {
    std::latch all(9);
    const auto meet = [&] { all.arrive_and_wait(); };
    rt.run([&] {
      bh::scope([&](bh::Spawner& spawner) {
        for (int i = 0; i < 5; ++i) spawner.spawn(meet);
        bh::join([&] { spawner.spawn(meet), spawner.spawn(meet); }, [] {});
        std::jthread([&] { spawner.spawn(meet); }).join();
        meet();
      });
    });
    CHECK(all.try_wait());
  }
}

TEST_CASE("a scope gives its body's value, and destroys what a failure leaves unrun") {
  bh::Runtime rt{test::workers(1)};
  const auto token = std::make_shared<int>(0);
  const auto spawn_five = [&](bh::Spawner& spawner) {
    for (int i = 0; i < 5; ++i)
      spawner.spawn([token, own = std::make_unique<int>(1)] { *token += *own; });
    return std::string("value");
  };
  CHECK(rt.run([&] { return bh::scope(spawn_five); }) == "value");
  const auto failing = [&](bh::Spawner& spawner) { throw std::runtime_error(spawn_five(spawner)); };
  CHECK_THROWS_WITH(rt.run([&] { bh::scope(failing); }), "value");
  CHECK(*token == 5);
  CHECK(token.use_count() == 1);
  CHECK_THROWS_AS(bh::scope(spawn_five), bh::UsageError);
}

TEST_CASE("a long chain of spawns needs no stack") {
  bh::Runtime rt{{.cpu = {{.workers = 2, .stack_size = 256 << 10}}}};
  std::atomic<int> last = 0;
  rt.run([&] {
    bh::parallel_for_each(std::array{0}, [&](int link, bh::Feeder<int>& more) {
      last = link;
      if (link < 300'000) more.add(link + 1);
    });
  });
  CHECK(last == 300'000);
}

TEST_CASE("a feeder reaches the same nodes as a serial search") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt{test::workers(4)};
  for (int trial = 0; trial < 20; ++trial) {
    const std::size_t nodes = 1 + random() % 20'000;
    std::vector<std::vector<std::size_t>> edges(nodes);
    for (std::size_t i = 0; i < nodes * 3 / 2; ++i)
      edges[random() % nodes].push_back(random() % nodes);
    std::list<std::size_t> roots(random() % 20);
    for (std::size_t& root : roots) root = random() % nodes;

    std::vector<int> expected(nodes);
    for (std::vector<std::size_t> open(roots.begin(), roots.end()); !open.empty();) {
      const std::size_t node = open.back();
      open.pop_back();
      if (expected[node]++ == 0) open.insert(open.end(), edges[node].begin(), edges[node].end());
    }
    std::vector<std::atomic<int>> visits(nodes);
    rt.run([&] {
      bh::parallel_for_each(roots, [&](std::size_t node, bh::Feeder<std::size_t>& more) {
        if (visits[node]++ != 0) return;
        for (const std::size_t next : edges[node]) more.add(next);
      });
    });
    REQUIRE(std::equal(expected.begin(), expected.end(), visits.begin()));
  }
}

TEST_CASE("parallel_for_each takes ranges of every kind, and items that cannot be copied") {
  bh::Runtime rt{test::workers(3)};
  rt.run([] {
    std::vector<int> vector(1000, 1);
    std::list<int> list(1000, 1);
    bh::parallel_for_each(vector, [](int& item) { ++item; });
    bh::parallel_for_each(list.begin(), list.end(), [](auto& item) { ++item; });
    bh::parallel_for_each(vector, [](auto& item, auto& /*more*/) { ++item; });
    CHECK(std::ranges::count(vector, 3) == 1000);
    CHECK(std::ranges::count(list, 2) == 1000);

    std::atomic<int> sum = 0;
    std::istringstream text("1 2 3 4");
    bh::parallel_for_each(std::istream_iterator<int>(text), std::istream_iterator<int>(),
                          [&](int item) { sum += item; });
    bh::parallel_for_each(std::views::iota(0, 10), [&](int item) { sum += item; });
    CHECK(sum == 55);

    using Box = std::unique_ptr<int>;
    std::vector<Box> boxes;
    boxes.push_back(std::make_unique<int>(9));
    bh::parallel_for_each(boxes, [&](Box box, bh::Feeder<Box>& more) {
      sum -= *box;
      if (--*box != 0) more.add(std::move(box));
    });
    CHECK(sum == 10);
  });
}

}  // namespace
