#include "tools/command/advice.hpp"

#include <random>

#include "tests/admin/scene.hpp"
#include "tests/admin/support.hpp"
#include "tests/support/seed.hpp"
#include "tools/command/view.hpp"

using namespace test::advice;

TEST_CASE("advice does not vouch for what it did not see") {
  CHECK_HAS(Scene(PoolKind::cpu, 4).text(), "Cannot tell. No work was seen");
  Scene unsampled(PoolKind::cpu, 4);
  unsampled.ran(40000, 2ms, 1ms, 1ms).threads(4, Activity::computing).queue(8);
  CHECK(unsampled.verdict() == "");
  CHECK_HAS(unsampled.text(), "Cannot tell. Pool \"p\" gave no samples");
  // Such as a thread that listens for ever.
  CHECK(Scene(PoolKind::blocking, 1).threads(1, Activity::blocked).verdict() == "");
}

TEST_CASE("a blocked worker is told from a starved one by its state, not its CPU time") {
  const auto with = [](Activity activity) {
    return Scene(PoolKind::cpu, 8).ran(80, 2s, 1s, 10ms).threads(8, activity, "nap").queue(50);
  };
  CHECK(with(Activity::blocked).verdict() == "blocking_on_compute nap");
  CHECK(with(Activity::computing).verdict() == "compute_saturated nap capacity=1");
  CHECK_HAS(with(Activity::computing).text(), "more would not help");
  CHECK(Scene(PoolKind::cpu, 8)
            .threads(7, Activity::joining)
            .threads(1, Activity::computing)
            .verdict() == "");
}

TEST_CASE("a saturated compute pool is given the CPUs that are left") {
  Scene scene(PoolKind::cpu, 2);
  scene.ran(2000, 1s, 10ms, 10ms).threads(2, Activity::computing).queue(200);
  CHECK(scene.verdict() == "compute_saturated work workers=8 capacity=80");
}

TEST_CASE("an undersized pool is sized from its load, up to what the CPUs can feed") {
  const auto computing = [](nanoseconds cpu) {
    Scene scene(PoolKind::blocking, 4);
    scene.ran(800, 1s, 50ms, cpu).ended(7200, &Stats::rejected).threads(4, Activity::blocked);
    return scene.queue(80);
  };
  CHECK(computing(1ms).verdict() == "undersized_pool work max_threads=50 capacity=100");
  CHECK_HAS(computing(1ms).text(), "800 jobs/s offered x 50ms each x 1.25 headroom = 50");
  CHECK_HAS(computing(1ms).text(), "bulkhead set -p 42 p max_threads=50 capacity=100");
  CHECK(computing(20ms).verdict() == "undersized_pool work max_threads=20 capacity=40");
  CHECK_HAS(computing(20ms).text(), "8 CPUs x (1 + 30ms waiting / 20ms computing) = 20");
}

TEST_CASE("timeouts that the queue causes are not blamed on the downstream") {
  Scene scene(PoolKind::blocking, 4);
  scene.ran(800, 990ms, 50ms, 1ms, &Stats::timed_out).ended(800, &Stats::timed_out).queue(160);
  CHECK(
      scene.threads(4, Activity::blocked, "work", -20ms).verdict().starts_with("undersized_pool"));
}

TEST_CASE("calls that always outlast the watch are not taken for hung") {
  Scene scene(PoolKind::blocking, 4);
  scene.history(30, 60s).threads(4, Activity::blocked).queue(9);
  CHECK(scene.verdict() == "undersized_pool work max_threads=13");
}

TEST_CASE("a slow downstream gets no more threads") {
  Scene scene(PoolKind::blocking, 4);
  scene.history(1000, 5ms);
  SUBCASE("hung") { scene.threads(4, Activity::blocked).queue(50); }
  SUBCASE("hung, with threads to spare") { scene.threads(1, Activity::blocked, "work", -3s); }
  SUBCASE("aborted at each deadline") {
    scene.ran(20, 1ms, 1s, 1ms, &Stats::timed_out).threads(2, Activity::blocked, "work", 500ms);
  }
  SUBCASE("slower than it was") {
    scene.ran(200, 2s, 200ms, 1ms).threads(4, Activity::blocked).queue(50);
  }
  CHECK(scene.verdict() == "slow_downstream work when_full=reject capacity=4");
}

TEST_CASE("computing on a blocking pool is told from waiting for a CPU after a short call") {
  CHECK(Scene(PoolKind::blocking, 16)
            .ran(400, 0ms, 100ms, 30ms)
            .threads(4, Activity::computing)
            .verdict() == "computing_on_blocking work");
  CHECK(Scene(PoolKind::blocking, 16)
            .ran(4000, 0ms, 10ms, 20us)
            .threads(4, Activity::computing)
            .verdict() == "");
}

TEST_CASE("max_active and bursts are named where threads are to spare") {
  Scene held(PoolKind::cpu, 4);
  held.seen.after.settings = {{"p", {{"max_active", "10"}}}};
  held.ran(100, 1s, 1s, 1ms).queue(10).now().stats.active = 10;
  CHECK(held.verdict() == "max_active_reached max_active=20");

  Scene bursts(PoolKind::cpu, 4);
  bursts.ran(1000, 1ms, 100us, 100us).ended(500, &Stats::rejected);
  CHECK(bursts.verdict() == "rejecting_bursts capacity=4000");
}

TEST_CASE("a ring is deepened to hold what waits for it") {
  Scene scene(PoolKind::io, 2);
  scene.now().capacity = 8;
  scene.ran(8000, 115ms, 10ms, 0ms).queue(92);
  CHECK(scene.verdict() == "shallow_ring depth=64");
  CHECK_HAS(scene.text(), "(92 + 8) / 2 rings");
  scene.now().capacity = 512;
  CHECK(scene.verdict() == "");
}

TEST_CASE("reads that time out name the job that waits") {
  Scene scene(PoolKind::io, 1);
  scene.ran(100, 0ms, 10us, 0ms).ended(2, &Stats::timed_out);
  for (Dump& dump : scene.seen.dumps) {
    for (const char* wait : {"a sleep", "a sleep", "read descriptor 7"}) {
      JobInfo& job = Scene::add_job(dump, JobStage::suspended);
      job.pool = "cpu";
      job.name = wait[0] == 'a' ? "tick" : "fetch";
      job.waits_on = {wait};
    }
  }
  CHECK(scene.verdict() == "");
  CHECK(scene.ended(98, &Stats::timed_out).verdict() == "slow_downstream fetch");
}

TEST_CASE("throttling counts only if it goes on") {
  Scene scene(PoolKind::cpu, 8);
  scene.seen.before.throttling = {2, 1000, 900};
  scene.seen.after.throttling = {2, 1100, 901};
  CHECK(scene.verdict() == "");
  scene.seen.after.throttling->throttled_periods = 960;
  CHECK(scene.verdict() == "throttled");
  CHECK_HAS(scene.text(), "60 of 100 periods = 60%");
  CHECK_HAS(scene.text(), "cut the workers of all pools to 2");
}

TEST_CASE("any observation gives finite advice, and a view that fits any screen") {
  std::mt19937_64 random(test::seed());
  const auto some = [&](int most) {
    return random() % 3 == 0 ? 0 : static_cast<int>(random() % most);
  };
  for (int round = 0; round < 500; ++round) {
    Scene scene(static_cast<PoolKind>(random() % 3), some(5));
    scene.now().capacity = some(9);
    scene.history(some(30), some(99) * 1ms)
        .ran(some(50), some(999) * 10ms, some(999) * 1ms, some(9) * 1ms)
        .ended(some(50), &Stats::timed_out)
        .ended(some(50), &Stats::rejected)
        .threads(some(4), Activity::blocked)
        .threads(some(4), Activity::computing);
    if (some(3) != 0) scene.queue(some(99));
    if (round % 10 == 0) scene.seen.after.metrics.uptime = scene.seen.before.metrics.uptime;
    const std::string text = scene.text();
    for (const char* nonsense : {"nan", "inf", " -9", "=-", "=0", "e+"}) {
      CHECK_MESSAGE(!test::has(text, nonsense), text);
    }

    scene.now().rings.resize(some(20));
    const std::size_t pools = 1 + some(30);
    scene.seen.before.metrics.pools.resize(pools);
    scene.seen.after.metrics.pools.resize(pools, PoolMetrics(scene.now()));
    View view(scene.seen.before);
    view.add(scene.seen.after);
    const Screen screen{.columns = 1 + random() % 120, .rows = 1 + random() % 40};
    const Lines lines = view.draw(screen);
    CHECK(lines.size() <= screen.rows);
    CHECK(std::ranges::all_of(lines, [&](auto& line) { return line.size() <= screen.columns; }));
  }
}
