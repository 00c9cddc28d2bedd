// CpuPool::enter, and the numbers of the threads at work.

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <numeric>
#include <set>
#include <stdexcept>

#include "tests/support/runtime.hpp"

namespace {

/// The indices of `count` threads that are at work at the same time.
std::set<std::size_t> indices_at_once(int count) {
  std::latch all(count);
  std::vector<std::size_t> indices(static_cast<std::size_t>(count));
  bh::parallel_for(0, indices.size(), [&](std::size_t i) {
    indices[i] = bh::this_task::worker_index();
    all.arrive_and_wait();
  });
  return {indices.begin(), indices.end()};
}

TEST_CASE("the caller of enter works too, and every worker steals from it") {
  bh::Runtime rt{{.cpu = {{.workers = 3, .idle_spin = 0s}}}};
  for (int round = 0; round < 50; ++round) {
    const auto caller = std::this_thread::get_id();
    const auto indices = rt.cpu().enter([&] {
      CHECK(std::this_thread::get_id() == caller);
      CHECK(bh::this_task::pool_name() == "cpu");
      CHECK(bh::this_task::worker_count() == rt.cpu().worker_count());
      return indices_at_once(4);
    });
    CHECK(indices == std::set<std::size_t>{0, 1, 2, 3});
  }
  CHECK(rt.cpu().worker_count() == 7);
  CHECK(rt.cpu().stats().ok == 50);
  CHECK(rt.metrics().pool("cpu").workers.size() == 3);
  test::check_balanced(rt.cpu().stats());
  CHECK_THROWS_AS(bh::parallel_for(0, 2, [](int) {}), bh::UsageError);
}

TEST_CASE("enter needs no free worker, no room and no permit") {
  bh::Runtime rt{{.cpu = {{.workers = 1, .capacity = 0, .max_active = 1}}}};
  const test::Blocker blocker(rt.cpu());
  const auto sum = [] { return bh::parallel_reduce(0, 1000, 0, std::identity(), std::plus()); };
  CHECK(rt.cpu().enter(sum) == 499'500);
}

TEST_CASE("callers beyond the entrants' slots go to workers, and all have different indices") {
  bh::Runtime rt{test::workers(3)};
  std::latch all(7);
  std::vector<std::size_t> indices(7);
  std::vector<int> roundings(7);
  {
    std::vector<std::jthread> callers(7);
    for (std::size_t i = 0; i < callers.size(); ++i) {
      callers[i] = std::jthread([&, i] {
        std::fesetround(FE_UPWARD);
        indices[i] = rt.cpu().enter([&] {
          roundings[i] = std::fegetround();
          all.arrive_and_wait();
          return bh::this_task::worker_index();
        });
      });
    }
  }
  std::ranges::sort(indices);
  CHECK(indices == std::vector<std::size_t>{0, 1, 2, 3, 4, 5, 6});
  CHECK(std::ranges::count(roundings, FE_UPWARD) == 7);
}

TEST_CASE("max_wait refuses no caller that waits for a worker") {
  const auto clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt{{.cpu = {{.workers = 1, .max_wait = 1s}}, .clock = clock}};
  test::Blocker blocker(rt.cpu());
  std::latch all(5);
  std::vector<std::jthread> callers(5);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] { rt.cpu().enter([&] { all.arrive_and_wait(); }); });
  }
  test::until([&] { return rt.cpu().stats().submitted == 6; });
  clock->advance(2s);
  blocker.open();
  callers.clear();
  CHECK(rt.cpu().stats().rejected == 0);
}

TEST_CASE("a worker that finds no entrant's slot free waits for nobody") {
  bh::Runtime rt{{.cpu = {{.workers = 1}, {.name = "other", .workers = 1}}}};
  const test::Blocker blocker(rt.cpu());
  std::latch inside(4), leave(1);
  std::vector<std::jthread> entrants(4);
  for (std::jthread& entrant : entrants) {
    entrant = std::jthread([&] { rt.cpu().enter([&] { inside.count_down(), leave.wait(); }); });
  }
  inside.wait();
  rt.cpu("other").run([&] {
    rt.cpu().enter([] {
      CHECK(bh::parallel_reduce(0, 100, 0, std::identity(), std::plus()) == 4950);
      CHECK_THROWS_AS(bh::this_task::worker_index(), bh::UsageError);
      CHECK(bh::this_task::worker_count() == 5);
    });
    CHECK(bh::this_task::worker_index() == 0);
  });
  leave.count_down();
}

TEST_CASE("many threads enter at once, and an array by worker_index needs no lock") {
  bh::Runtime rt{test::workers(2)};
  std::vector<long> counts(rt.cpu().worker_count());
  const auto count = [&] {
    bh::parallel_for(0, 3000, [&](int) { ++counts.at(bh::this_task::worker_index()); });
  };
  {
    std::vector<std::jthread> callers(8);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int round = 0; round < 50; ++round) rt.cpu().enter(count);
      });
    }
  }
  CHECK(std::accumulate(counts.begin(), counts.end(), 0L) == 8L * 50 * 3000);
}

TEST_CASE("enter is a plain call in its own pool, and works from any other") {
  bh::Runtime rt{{.cpu = {{.workers = 1}, {.name = "other", .workers = 2}}}};
  bh::CpuPool& other = rt.cpu("other");
  CHECK(other.run([&] { return other.enter([] { return indices_at_once(2).size(); }); }) == 2);
  CHECK(other.stats().submitted == 1);

  const auto visit = [&] {
    const std::string outer(bh::this_task::pool_name());
    const auto inside = other.enter([&] {
      CHECK(rt.cpu().enter(bh::this_task::pool_name) == "cpu");
      return indices_at_once(3);
    });
    CHECK(bh::this_task::pool_name() == outer);
    CHECK(bh::parallel_reduce(0, 100, 0, std::identity(), std::plus()) == 4950);
    return inside.size();
  };
  CHECK(rt.cpu().run(visit) == 3);
  CHECK(rt.blocking().run(visit) == 3);
}

TEST_CASE("enter gives the value or the error, and nothing in it may block") {
  bh::Runtime rt{test::workers(1)};
  CHECK(*rt.cpu().enter([] { return std::make_unique<int>(7); }) == 7);
  CHECK_THROWS_WITH(rt.cpu().enter([] { throw std::runtime_error("mine"); }), "mine");
  CHECK_THROWS_AS(rt.cpu().enter([&] { rt.run([] {}); }), bh::UsageError);
  auto later = rt.cpu().enter([&] { return std::tuple(rt.cpu().submit([] { return 1; })); });
  CHECK(std::get<0>(later).get() == 1);
}

TEST_CASE("enter shares its caller's stop") {
  bh::Runtime rt;
  std::latch started(1);
  auto job = rt.blocking().submit([&] {
    rt.cpu().enter([&] {
      started.count_down();
      bh::parallel_for(0, std::size_t{1} << 60, [](std::size_t) { std::this_thread::yield(); });
    });
  });
  started.wait();
  job.cancel();
  CHECK(job.result().status() == bh::Status::cancelled);
}

TEST_CASE("a shutdown waits for entrants, and then refuses them") {
  bh::Runtime rt{test::workers(2)};
  std::latch inside(1);
  std::atomic<int> sum = 0;
  const std::jthread entrant([&] {
    rt.cpu().enter([&] {
      inside.count_down();
      test::until([&] { return rt.cpu().state() != bh::State::running; });
      sum = bh::parallel_reduce(0, 100, 0, std::identity(), std::plus());
    });
  });
  inside.wait();
  static_cast<void>(rt.shutdown(bh::Duration::never()));
  CHECK(sum == 4950);
  CHECK_THROWS_AS(rt.cpu().enter([] {}), bh::Rejected);
}

TEST_CASE("worker_count covers the workers that reconfigure adds, and never falls") {
  bh::Runtime rt{test::workers(2)};
  rt.cpu().enter([] {});
  bh::CpuPoolConfig config = rt.cpu().config();
  config.workers = 4;
  rt.cpu().reconfigure(config);
  CHECK(rt.cpu().worker_count() == 8);
  CHECK(rt.cpu().enter([] { return indices_at_once(5); }) == std::set<std::size_t>{0, 1, 2, 6, 7});
  config.workers = 1;
  rt.cpu().reconfigure(config);
  CHECK(rt.run(bh::this_task::worker_count) == 8);
}

TEST_CASE("only a pool's threads have an index, and a blocking job knows how many there are") {
  bh::Runtime rt;
  CHECK_THROWS_WITH_AS(bh::this_task::worker_index(), doctest::Contains("enter"), bh::UsageError);
  CHECK_THROWS_AS(bh::this_task::worker_count(), bh::UsageError);
  CHECK_THROWS_AS(rt.blocking().run(bh::this_task::worker_index), bh::UsageError);
  CHECK(rt.blocking().run(bh::this_task::worker_count) == rt.cpu().worker_count());
}

}  // namespace
