// Configuration, its change under load, the threads of a blocking pool, and hooks.

#include "tests/pools/rig.hpp"

namespace test {
namespace {

std::string refusal(const bh::Config& config) {
  return misuse([&] { const bh::Runtime runtime(config); });
}

TEST_CASE("a bad setting is refused with its field, its value and the allowed range") {
  CHECK(mentions(refusal({.cpu = {{.max_active = 0}}}), "max_active is 0; it must be from 1 to"));
  CHECK(mentions(refusal({.cpu = {{.workers = 5000}}}), "workers is 5000; it must be from 0 to"));
  CHECK(mentions(refusal({.cpu = {{.max_wait = -1ns}}}), "max_wait is -1 ns; it must be 1 ns"));
  CHECK(mentions(refusal({.io = {{.depth = 0}}}), "depth is 0; it must be from 1 to"));
  CHECK(mentions(refusal({.blocking = {{.min_threads = 3, .max_threads = 2}}}),
                 "min_threads is 3; it must be from 0 to 2"));
  CHECK(mentions(refusal({.blocking = {{.name = "cpu"}}}), "name is used twice"));
}

TEST_CASE("each named pool has its own threads, so a stuck one holds up no other") {
  Rig rig(each_kind());
  const Blocker blocker(rig.pool);
  const auto pool_name = [] { return std::string(bh::this_task::pool_name()); };
  CHECK(rig.cpu.run(pool_name) == "cpu");
  CHECK(rig.db.run(pool_name) == "db");
  CHECK(mentions(misuse([&] { rig.runtime.cpu("typo"); }), "choose from"));
}

TEST_CASE("a blocking pool grows before it queues, and shrinks to its minimum when idle") {
  for (const std::size_t minimum : {0U, 2U}) {
    bh::Runtime runtime(
        {.cpu = {},
         .io = {},
         .blocking = {
             {.min_threads = minimum, .max_threads = 4, .keep_alive = 1ms, .prestart = true}}});
    bh::BlockingPool& pool = runtime.blocking();
    CHECK(pool.stats().threads == minimum);
    {
      const Blocker blocker(pool, 4);
      REQUIRE(pool.post(one) == Status::ok);
      CHECK(pool.stats().threads == 4);
      CHECK(pool.stats().queued == 1);
    }
    until([&] { return pool.stats().threads == minimum; });
    CHECK(pool.run(one) == 1);
  }
}

TEST_CASE("jobs that come one after another share one blocking thread") {
  Rig rig(Kind::blocking, {.threads = 8});
  for (int i = 0; i < 200; ++i) REQUIRE(rig.pool.submit(one).get() == 1);
  CHECK(rig.settled().threads == 1);
}

TEST_CASE("hooks run around each thread and each job") {
  std::vector<std::string> calls;
  const bh::Hooks hooks{
      .thread_start = [&] { calls.emplace_back("start"); },
      .thread_stop = [&] { calls.emplace_back("stop"); },
      .before_job = [&](std::string_view job) { calls.push_back(std::string(job) + " begins"); },
      .after_job =
          [&](std::string_view job, Status status) {
            calls.push_back(std::string(job) + " " + std::string(to_string(status)) + " in " +
                            current_trace());
          }};
  {
    Rig rig(each_kind(), {.hooks = hooks});
    const auto guard = trace.set("a1");
    CHECK(rig.pool.run(one, {.name = "good"}) == 1);
    CHECK_THROWS(rig.pool.run(boom, {.name = "bad"}));
  }
  CHECK(calls == std::vector<std::string>{"start", "good begins", "good ok in a1", "bad begins",
                                          "bad failed in a1", "stop"});
}

TEST_CASE("a hook that throws is reported, and the job still runs") {
  const auto before = [](std::string_view) { boom(); };
  Rig rig(each_kind(), {.hooks = {.before_job = before}});
  CHECK(rig.pool.run(one) == 1);
  REQUIRE(rig.errors.all().size() == 1);
  CHECK(rig.errors.all()[0].message == "boom");
}

template <class Pool, class Config>
void resize_under_load(Rig& rig, Pool& pool, std::size_t Config::* size) {
  const Probe probe;
  int posted = 0;
  std::jthread load([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++posted) CHECK(pool.post(probe.work()) == Status::ok);
  });
  for (const std::size_t threads : {2U, 8U, 1U, 4U}) {
    Config config = pool.config();
    config.*size = threads;
    config.capacity = 64 / threads;
    pool.reconfigure(config);
    CHECK(pool.config().*size == threads);
    CHECK(pool.config().capacity == 64 / threads);
    // Returns only if that many threads run at once.
    const Blocker all_at_once(pool, static_cast<std::ptrdiff_t>(threads));
  }
  load.request_stop();
  load.join();
  CHECK(rig.settled().rejected == 0);
  CHECK(probe.runs() == posted);
}

TEST_CASE("resizing under load loses no job") {
  const Kind kind = each_kind();
  Rig rig(kind, {.capacity = 64});
  if (kind == Kind::compute) {
    resize_under_load(rig, rig.runtime.cpu("main"), &bh::CpuPoolConfig::workers);
  } else {
    resize_under_load(rig, rig.runtime.blocking("main"), &bh::BlockingPoolConfig::max_threads);
  }
}

template <class Edit>
void reconfigure(Rig& rig, Kind kind, Edit edit) {
  auto apply = [&](auto& pool) {
    auto config = pool.config();
    edit(config);
    pool.reconfigure(config);
  };
  kind == Kind::compute ? apply(rig.runtime.cpu("main")) : apply(rig.runtime.blocking("main"));
}

TEST_CASE("cutting capacity below the backlog keeps the backlog, and the new policy holds") {
  const Kind kind = each_kind();
  Rig rig(kind);
  Blocker blocker(rig.pool);
  for (int i = 0; i < 10; ++i) REQUIRE(rig.pool.post(one) == Status::ok);
  reconfigure(rig, kind, [](auto& config) {
    config.capacity = 2;
    config.when_full = bh::WhenFull::reject;
  });
  CHECK(rig.pool.post(one) == Status::rejected);
  blocker.open();
  CHECK(rig.settled().ok == 11);
}

TEST_CASE("raising a bound lets in those who wait for it") {
  const Kind kind = each_kind();
  Rig rig(kind, {.capacity = 1, .max_active = 1});
  auto sleeper = rig.pool.submit(forever());
  auto queued = rig.pool.submit(one);
  std::jthread submitter([&] { CHECK(rig.pool.post(one, {.timeout = 1h}) == Status::ok); });
  rig.clock->wait_for_timers(2);
  reconfigure(rig, kind, [](auto& config) { config.capacity = 2; });
  submitter.join();
  CHECK_FALSE(queued.ready());
  reconfigure(rig, kind, [](auto& config) { config.max_active = 2; });
  CHECK(queued.get() == 1);
  sleeper.cancel();
}

TEST_CASE("a reconfigure that is refused changes nothing") {
  Rig rig(Kind::compute, {.capacity = 5});
  bh::CpuPool& pool = rig.runtime.cpu("main");
  bh::CpuPoolConfig config = pool.config();
  config.workers = 3;
  config.capacity = 9;
  config.max_active = 0;
  CHECK(mentions(misuse([&] { pool.reconfigure(config); }), "max_active"));
  config.max_active = 1;
  config.stack_size *= 2;
  CHECK(mentions(misuse([&] { pool.reconfigure(config); }), "stack_size"));
  CHECK(pool.config().workers == 1);
  CHECK(pool.config().capacity == 5);
  CHECK(pool.stats().threads == 1);
  pool.shutdown_now();
  CHECK(mentions(misuse([&] { pool.reconfigure(pool.config()); }), "stopped"));
}

}  // namespace
}  // namespace test
