// Counters, histograms, and the record of changes.

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "tests/pools/rig.hpp"
#include "tests/support/seed.hpp"

namespace test {
namespace {

using std::chrono::nanoseconds;

const bh::Timing& timing_named(const bh::PoolMetrics& pool, std::string_view name) {
  const auto found = std::ranges::find(pool.jobs, name, &bh::JobMetrics::name);
  REQUIRE(found != pool.jobs.end());
  return found->timing;
}

TEST_CASE("a histogram puts each length in the bucket whose bounds hold it") {
  for (std::size_t bucket = 0; bucket + 1 < bh::Histogram::bucket_count; ++bucket) {
    bh::Histogram histogram;
    histogram.add(bh::Histogram::upper_bound(bucket));
    histogram.add(bh::Histogram::upper_bound(bucket) + 1ns);
    CHECK(histogram.buckets[bucket] == 1);
    CHECK(histogram.buckets[bucket + 1] == 1);
  }
  bh::Histogram extremes;
  CHECK(extremes.quantile(0.5) == 0ns);
  CHECK(extremes.mean() == 0ns);
  for (const nanoseconds length : {nanoseconds::min(), 0ns, nanoseconds::max()})
    extremes.add(length);
  CHECK(extremes.buckets.front() == 2);
  CHECK(extremes.buckets.back() == 1);
  CHECK(extremes.mean() > 0ns);
}

TEST_CASE("a histogram's quantiles are within a quarter of the true ones") {
  std::mt19937_64 random(seed());
  std::lognormal_distribution<double> lengths(14, 2);
  bh::Histogram earlier;
  earlier.add(1h);
  bh::Histogram all = earlier;
  std::vector<double> samples;
  for (int i = 0; i < 10'000; ++i) {
    all.add(nanoseconds(static_cast<std::int64_t>(samples.emplace_back(1000 + lengths(random)))));
  }
  std::ranges::sort(samples);
  const bh::Histogram added = all.since(earlier);
  CHECK(added.count() == samples.size());
  for (const double share : {0.5, 0.95, 0.99}) {
    const double exact = samples[std::lround(share * 10'000) - 1];
    const auto estimate = static_cast<double>(added.quantile(share).count());
    CHECK(estimate <= exact * 1.2501);
    CHECK(estimate >= exact / 1.2501);
  }
}

TEST_CASE("wait and run times are kept for the pool and for each name") {
  const Rig rig(each_kind());
  Blocker blocker(rig.pool);
  auto rank = rig.pool.submit(nap(40ms), {.name = "rank"});
  rig.clock->advance(7ms);
  blocker.open();
  rig.advance(40ms);
  CHECK(rank.get() == 1);
  CHECK(rig.pool.submit(one).get() == 1);
  rig.settled();

  const bh::PoolMetrics pool = rig.runtime.metrics().pool("main");
  CHECK(timing_named(pool, "rank").wait.mean() == 7ms);
  CHECK(timing_named(pool, "rank").run.mean() == 40ms);
  CHECK(timing_named(pool, "blocker").run.mean() == 7ms);
  CHECK(timing_named(pool, "").run.count() == 1);
  CHECK(pool.timing.run.count() == 3);
  CHECK(pool.timing.run.total == 47ms);
  CHECK(pool.max_threads == 1);
  CHECK(pool.busy > 0ns);
  CHECK(pool.cpu_time > 0ns);
  CHECK(mentions(misuse([&] { rig.runtime.metrics().pool("nope"); }), "nope"));
}

TEST_CASE("a delay does not count as waiting") {
  const Rig rig(each_kind());
  auto later = rig.pool.submit(one, {.delay = 5s});
  rig.advance(5s);
  later.get();
  CHECK(rig.runtime.metrics().pool("main").timing.wait.total == 0s);
}

TEST_CASE("names beyond the cap share one timing, whichever threads bring them") {
  const Rig rig(Kind::compute, {.threads = 2});
  constexpr std::size_t names = 3 * bh::max_job_names;
  {
    std::vector<std::jthread> submitters;
    submitters.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      submitters.emplace_back([&] {
        for (std::size_t i = 0; i < names; ++i) {
          rig.pool.submit(one, {.name = "user " + std::to_string(i)}).get();
        }
      });
    }
  }
  rig.settled();
  const bh::PoolMetrics pool = rig.runtime.metrics().pool("main");
  CHECK(pool.jobs.size() == bh::max_job_names);
  for (const bh::JobMetrics& job : pool.jobs) CHECK(job.timing.run.count() == 4);
  CHECK(pool.other_names.run.count() == 4 * (names - bh::max_job_names));
}

TEST_CASE("room and the high-water mark follow the queue") {
  const Rig rig(each_kind(), {.capacity = 8});
  for (const std::uint64_t burst : {5, 2}) {
    Blocker blocker(rig.pool);
    for (std::uint64_t i = 0; i < burst; ++i) REQUIRE(rig.pool.post(one) == Status::ok);
    CHECK(rig.pool.stats().room == 8 - burst);
    blocker.open();
    CHECK(rig.settled().most_queued == 5);
  }
  CHECK(rig.pool.stats().room == 8);
}

TEST_CASE("a pool's times outlive the threads that spent them") {
  bh::Runtime runtime({.cpu = {}, .io = {}, .blocking = {{.keep_alive = 0s}}});
  runtime.blocking().run([] { std::this_thread::sleep_for(2ms); });
  until([&] { return runtime.blocking().stats().threads == 0; });
  CHECK(runtime.metrics().pool("blocking").busy >= 2ms);
}

TEST_CASE("each worker counts its own steals and sleeps") {
  bh::Runtime runtime(workers(2));
  runtime.run([] {
    std::latch both(2);
    bh::join([&] { both.arrive_and_wait(); }, [&] { both.arrive_and_wait(); });
  });
  until([&] { return runtime.cpu().stats().sleeps >= 1; });
  const bh::PoolMetrics pool = runtime.metrics().pool("cpu");
  REQUIRE(pool.workers.size() == 2);
  std::uint64_t steals = 0;
  std::uint64_t sleeps = 0;
  for (const bh::WorkerMetrics& worker : pool.workers) {
    CHECK(worker.serving);
    CHECK(worker.busy > 0ns);
    steals += worker.cache_steals + worker.node_steals + worker.remote_steals;
    sleeps += worker.sleeps;
  }
  CHECK(steals == 1);
  CHECK(sleeps >= 1);
}

TEST_CASE("a ring counts what it watches, moves and times, and its pool keeps that when it goes") {
  bh::IoBackend backend = bh::IoBackend::automatic;
  SUBCASE("automatic") {}
  SUBCASE("fallback") { backend = bh::IoBackend::fallback; }
  bh::Runtime runtime(
      {.cpu = {{.workers = 1}}, .io = {{.threads = 1, .depth = 4, .backend = backend}}});
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  std::array<std::byte, 8> buffer{};
  auto reading = runtime.cpu().submit([&]() -> bh::Task<std::size_t> {
    co_return co_await runtime.io().read_some(ends[0], buffer);
  });
  until([&] { return runtime.metrics().pool("io").rings.at(0).watching == 1; });
  CHECK(runtime.io().stats().room == 4);
  REQUIRE(write(ends[1], "abc", 3) == 3);
  CHECK(reading.get() == 3);

  const bh::RingMetrics ring = runtime.metrics().pool("io").rings.at(0);
  CHECK(ring.backend == runtime.io().backend());
  CHECK(ring.depth == 4);
  CHECK(ring.bytes_read == 3);
  CHECK(ring.in_flight + ring.waiting + ring.watching == 0);
  CHECK(ring.timing.run.count() == 1);
  CHECK(ring.batches >= 1);
  CHECK(ring.steps >= ring.batches);

  for (const std::size_t depth : {8, 16}) {
    bh::IoPoolConfig deeper = runtime.io().config();
    deeper.depth = depth;
    runtime.io().reconfigure(deeper);
    const bh::PoolMetrics pool = runtime.metrics().pool("io");
    CHECK(pool.rings.size() == 1);
    CHECK(pool.capacity == depth);
    CHECK(pool.timing.run.count() == 1);
  }
  for (const int end : ends) close(end);
}

TEST_CASE("each changed setting is recorded and logged with its before and after") {
  std::vector<std::string> lines;
  bh::Runtime runtime({.log = [&](std::string_view line) { lines.emplace_back(line); }});
  bh::CpuPoolConfig config = runtime.cpu().config();
  runtime.cpu().reconfigure(config);
  CHECK(runtime.changes().empty());

  config.capacity = 10;
  config.max_wait = 1500ms;
  runtime.cpu().reconfigure(config);
  const std::vector<bh::Change> changes = runtime.changes();
  REQUIRE(changes.size() == 2);
  CHECK(changes[0].pool + changes[0].key + changes[0].before + changes[0].after ==
        "cpucapacity6553610");
  CHECK(lines ==
        std::vector<std::string>{
            R"(pool "cpu" changed capacity from 65536 to 10, max_wait from never to 1500ms)"});
}

TEST_CASE("a change to several pools is applied wholly or not at all") {
  bh::Runtime runtime(
      {.cpu = {{.workers = 1}}, .io = {{.threads = 1}}, .log = [](std::string_view) {}});
  bh::Config wanted = runtime.config();
  wanted.cpu[0].workers = 3;
  wanted.blocking[0].capacity = 7;
  wanted.io[0].depth = 32;

  bh::Config faulty = wanted;
  std::string cause;
  SUBCASE("a bad value") { faulty.io[0].depth = 0, cause = "depth"; }
  SUBCASE("a fixed setting") { faulty.io[0].stack_size *= 2, cause = "stack_size"; }
  SUBCASE("a CPU that is not there") { faulty.io[0].cpus = {100'000}, cause = "100000"; }
  SUBCASE("another pool") { faulty.io.push_back({.name = "more"}), cause = "added"; }
  SUBCASE("reserved cores") { faulty.io_cores = 0, cause = "io_cores"; }
  CHECK(mentions(misuse([&] { runtime.reconfigure(faulty); }), cause));
  CHECK(runtime.changes().empty());

  runtime.reconfigure(wanted);
  CHECK(runtime.cpu().stats().threads == 3);
  CHECK(runtime.blocking().config().capacity == 7);
  CHECK(runtime.io().config().depth == 32);
  CHECK(runtime.changes().size() == 3);
}

TEST_CASE("compute pools that trade workers end on CPUs of their own") {
  const auto machine =
      std::make_shared<bh::Machine>(bh::Machine::from_description("numa:1 core:8 pu:1"));
  std::size_t rest = 0;
  SUBCASE("the second is sized from what is left") {}
  SUBCASE("the second is given its size") { rest = 2; }
  bh::Runtime runtime({.cpu = {{.name = "a", .workers = 6}, {.name = "b", .workers = rest}},
                       .io = {},
                       .blocking = {},
                       .log = [](std::string_view) {},
                       .machine = machine});
  bh::Config wanted = runtime.config();
  wanted.cpu[0].workers = 2;
  wanted.cpu[1].workers = 3 * rest;
  runtime.reconfigure(wanted);
  const bh::Plan plan = runtime.plan();
  CHECK(plan.pool("b").threads.size() == 6);
  for (const bh::ThreadPlan& of_a : plan.pool("a").threads) {
    for (const bh::ThreadPlan& of_b : plan.pool("b").threads) {
      CHECK(std::ranges::find_first_of(of_a.cpus, of_b.cpus) == of_a.cpus.end());
    }
  }
}

TEST_CASE("pools that were changed are changed back when a later one refuses") {
  bh::Runtime runtime({.cpu = {{.workers = 1}}, .log = [](std::string_view) {}});
  runtime.blocking().shutdown_now();
  bh::Config wanted = runtime.config();
  wanted.cpu[0].workers = 3;
  CHECK(mentions(misuse([&] { runtime.reconfigure(wanted); }), "stopped"));
  CHECK(runtime.cpu().config().workers == 1);
  CHECK(runtime.cpu().stats().threads == 1);
}

}  // namespace
}  // namespace test
