// Dumps, and the watchdog's alerts.

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <sstream>

#include "runtime/observation/long_turn.hpp"
#include "tests/pools/rig.hpp"

namespace test {
namespace {

using AlertKind = bh::Alert::Kind;
using Texts = std::vector<std::string>;

bh::ContextKey<std::string> request{"request"};
bh::ContextKey<int> attempt{"attempt"};

bh::JobInfo job_named(const bh::Dump& dump, std::string_view name) {
  const auto found = std::ranges::find(dump.jobs, name, &bh::JobInfo::name);
  return found != dump.jobs.end() ? *found : bh::JobInfo{};
}

/// Collects alerts and log lines. Declare it before the runtime.
class Heard {
 public:
  bh::Config logging(bh::Config config) {
    config.log = [this](std::string_view line) { add({{}, "", "", 0, std::string(line)}); };
    return config;
  }
  bh::Config alerting(bh::Config config) {
    config.watch.on_alert = [this](const bh::Alert& alert) { add(alert); };
    return config;
  }

  bh::Alert await(std::string_view part) {
    std::unique_lock locked(lock_);
    const auto first = [&] {
      return std::ranges::find_if(all_, [&](auto& alert) { return mentions(alert.text, part); });
    };
    added_.wait(locked, [&] { return first() != all_.end(); });
    return *first();
  }

  std::ptrdiff_t count(std::string_view part) {
    const std::lock_guard locked(lock_);
    return std::ranges::count_if(all_, [&](auto& alert) { return mentions(alert.text, part); });
  }

 private:
  void add(const bh::Alert& alert) {
    const std::lock_guard locked(lock_);
    all_.push_back(alert);
    added_.notify_all();
  }

  std::mutex lock_;
  std::condition_variable added_;
  std::vector<bh::Alert> all_;
};

bh::Config impatient(bh::Config config) {
  config.watch.stall_after = 20ms;
  config.watch.repeat_after = 1h;
  return config;
}

void await_sleep_of_watchdog(const bh::Runtime& runtime) {
  const bh::Dump dump = runtime.dump();
  const auto watchdog = std::ranges::find_if(dump.threads, [](const bh::ThreadInfo& thread) {
    return thread.name.starts_with("bh-watch");
  });
  REQUIRE(watchdog != dump.threads.end());
  // A watchdog that polled would use CPU time in every period, and this would never end.
  const auto used = [&] {
    const bh::Dump now = runtime.dump();
    return std::ranges::find(now.threads, watchdog->id, &bh::ThreadInfo::id)->cpu_time;
  };
  until([&] {
    const auto before = used();
    std::this_thread::sleep_for(200ms);
    return used() == before;
  });
}

/// Computes on a worker for as long as it lives.
class Spinner {
 public:
  explicit Spinner(bh::Pool& pool) {
    std::latch& started = started_;
    job_ = pool.submit(
        [&started] {
          started.count_down();
          while (!bh::this_task::stop_requested()) {
          }
        },
        {.name = "spinner"});
    started.wait();
  }
  ~Spinner() {
    job_.cancel();
    static_cast<void>(job_.result());
  }

 private:
  std::latch started_{1};
  bh::Future<void> job_;
};

TEST_CASE("a dump shows each unfinished job with its stage, age, deadline and context") {
  const Rig rig(each_kind(), {.capacity = 1});
  Blocker blocker(rig.pool);
  rig.clock->advance(1s);
  const auto named = request.set("a\n1");
  const auto numbered = attempt.set(3);
  auto queued = rig.pool.submit(one, {.name = "queued", .timeout = 5s});
  rig.clock->advance(1s);
  auto delayed = rig.pool.submit(one, {.name = "delayed", .delay = 1s});
  auto parker = rig.cpu.submit(
      [&]() -> bh::Task<int> {
        bh::JobOptions options{.name = "parked"};
        bh::Future<int> admitted = co_await rig.pool.admit(one, std::move(options));
        co_return co_await std::move(admitted);
      },
      {.name = "parker"});
  until([&] { return !job_named(rig.runtime.dump(), "parker").waits_on.empty(); });

  const bh::Dump dump = rig.runtime.dump();
  REQUIRE(dump.jobs.size() == 5);
  CHECK(dump.jobs[0].name == "blocker");
  CHECK(dump.jobs[0].stage == bh::JobStage::running);
  CHECK(dump.jobs[0].age == 2s);
  CHECK(!dump.jobs[0].time_left);
  CHECK(job_named(dump, "delayed").stage == bh::JobStage::delayed);
  CHECK(job_named(dump, "parked").stage == bh::JobStage::parked);
  CHECK(job_named(dump, "parker").waits_on == Texts{"room in a full pool"});
  const auto holder = std::ranges::find(dump.threads, dump.jobs[0].id, &bh::ThreadInfo::job);
  REQUIRE(holder != dump.threads.end());
  CHECK(holder->pool == "main");

  std::ostringstream text;
  text << dump;
  CHECK(mentions(text.str(), R"(#2 job "queued" in pool "main" [request="a\x0a1", attempt="3"]: )"
                             "queued, 1.0 s old, 4.0 s left\n"));
  blocker.open();
  rig.clock->advance(1s);
  CHECK(queued.get() + delayed.get() + parker.get() == 3);
  rig.settled();
  rig.cpu.wait_idle();
  CHECK(rig.runtime.dump().jobs.empty());
}

TEST_CASE("a dump says what each suspended job waits on") {
  bh::Runtime runtime({.cpu = {{.workers = 1}}, .log = [](std::string_view) {}});
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  std::latch release(1);
  const auto read = [&]() -> bh::Task<> {
    std::array<std::byte, 1> byte{};
    co_await runtime.io().read_some(ends[0], byte);
  };
  const auto query = [&]() -> bh::Task<> {
    bh::JobOptions options{.name = "query"};
    co_await bh::on(runtime.blocking(), [&] { release.wait(); }, std::move(options));
  };
  const auto commit = [&]() -> bh::Task<> {
    const auto wait = [&] { release.wait(); };
    co_await bh::shield(1h, bh::on(runtime.blocking(), wait));
  };
  auto page = runtime.cpu().submit(
      [&]() -> bh::Task<> {
        co_await bh::when_all(read(), query(), commit(), bh::with_timeout(1h, forever()),
                              forever());
      },
      {.name = "page"});
  const Texts expected{"a sleep", R"(an unnamed job in pool "blocking")",
                       R"(job "query" in pool "blocking")",
                       "read descriptor " + std::to_string(ends[0]), "shielded work"};
  until([&] {
    const bh::JobInfo job = job_named(runtime.dump(), "page");
    return job.waits_on == expected && job.stage == bh::JobStage::suspended;
  });
  page.cancel();
  CHECK(job_named(runtime.dump(), "page").stop == Status::cancelled);
  release.count_down();
  CHECK(page.result().status() == Status::cancelled);
  for (const int end : ends) close(end);
}

TEST_CASE("a dump shows a wait for a task group whose children are computing") {
  bh::Runtime runtime(workers(2));
  std::atomic<bool> started{false};
  std::atomic<bool> seen{false};
  auto parent = runtime.cpu().submit(
      [&]() -> bh::Task<> {
        co_await bh::with_task_group([&](bh::TaskGroup& group) -> bh::Task<> {
          co_await group.spawn([&] {
            started = true;
            until([&] { return seen.load(); });
          });
          until([&] { return started.load(); });
        });
      },
      {.name = "parent"});
  until([&] { return job_named(runtime.dump(), "parent").waits_on == Texts{"a task group"}; });
  seen = true;
  CHECK(parent.result().ok());
}

TEST_CASE("neither a burst that has drained nor a delayed job makes a pool look pressed") {
  bh::Runtime runtime(
      impatient({.cpu = {{.workers = 1, .capacity = 2, .when_full = bh::WhenFull::reject}}}));
  bh::CpuPool& pool = runtime.cpu();
  auto sleeper = pool.submit(forever());
  auto delayed = pool.submit(one, {.delay = 1h});
  until([&] { return pool.stats().active == 1; });
  Blocker blocker(pool);
  for (int i = 0; i < 2; ++i) REQUIRE(pool.post(one) == Status::ok);
  REQUIRE(pool.post(one) == Status::rejected);
  until([&] { return runtime.metrics().pool("cpu").full_for > 0s; });
  REQUIRE(pool.post(one) == Status::rejected);
  blocker.open();
  until([&] {
    await_sleep_of_watchdog(runtime);
    const bh::PoolMetrics metrics = runtime.metrics().pool("cpu");
    return metrics.queueing_for + metrics.full_for == 0s;
  });
  CHECK(pool.stats().queued == 1);
  sleeper.cancel();
  delayed.cancel();
}

TEST_CASE("dumps and metrics taken under load lose no job and keep the order") {
  bh::Runtime runtime(workers(1));
  constexpr int jobs = 20'000;
  std::vector<int> order;
  std::jthread observer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      static_cast<void>(runtime.dump());
      static_cast<void>(runtime.metrics());
    }
  });
  for (int i = 0; i < jobs; ++i) {
    REQUIRE(runtime.cpu().post([&order, i] { order.push_back(i); }) == Status::ok);
  }
  runtime.cpu().wait_idle();
  CHECK(order.size() == jobs);
  CHECK(std::ranges::is_sorted(order));
}

TEST_CASE("a dump lists each job of a queue that takes it many steps") {
  constexpr std::size_t each = 1000;
  const Rig rig(each_kind(), {.capacity = 2 * each});
  Blocker blocker(rig.pool);
  for (std::size_t i = 0; i < each; ++i) {
    REQUIRE(rig.pool.post(one) == Status::ok);
    REQUIRE(rig.pool.post(one, {.delay = 1s}) == Status::ok);
  }
  for (int again = 0; again < 2; ++again) {
    const bh::Dump dump = rig.runtime.dump();
    CHECK(std::ranges::count(dump.jobs, bh::JobStage::queued, &bh::JobInfo::stage) == each);
    CHECK(std::ranges::count(dump.jobs, bh::JobStage::delayed, &bh::JobInfo::stage) == each);
  }
  blocker.open();
  rig.clock->advance(1s);
  rig.pool.wait_idle();
  CHECK(rig.pool.stats().ok == 2 * each + 1);
}

TEST_CASE("a worker that takes turns at a busy mutex is not lost, and one that is stuck on it is") {
  const bh::TimePoint start{};
  // How long it has been held after ten looks, a second apart, that each find it asleep.
  const auto held = [&](bool waits_for_lock, auto cpu_time_at) {
    bh::detail::LongTurn turn(start, 0s);
    for (int look = 1; look <= 10; ++look) {
      turn.add({start + look * 1s, cpu_time_at(look), true, waits_for_lock});
    }
    CHECK(turn.is_blocked());
    return start + 10s - turn.since();
  };
  CHECK(held(true, [](int look) { return look * 100ms; }) == 0s);
  CHECK(held(true, [](int look) { return look / 3 * 10us; }) == 1s);
  CHECK(held(true, [](int) { return 0ms; }) == 10s);
  CHECK(held(false, [](int look) { return look * 10us; }) == 10s);  // It polls, with sleeps.
}

TEST_CASE("the watchdog names a job that is stuck on a mutex") {
  Heard heard;
  bh::Runtime runtime(heard.logging(impatient(workers(1))));
  std::mutex lock;
  std::unique_lock held(lock);
  auto stuck = runtime.cpu().submit([&] { const std::lock_guard locked(lock); }, {.name = "stuck"});
  CHECK(mentions(heard.await("blocked in the kernel").text, R"(job "stuck")"));
  held.unlock();
  stuck.get();
}

TEST_CASE("the watchdog names a job that blocks a worker, once, and logs it by default") {
  Heard heard;
  bh::Config config = impatient(workers(1));
  config.cpu.push_back({.name = "later", .workers = 1});
  bh::Runtime runtime(heard.logging(config));
  const auto named = request.set("a1");
  const Blocker blocker(runtime.cpu());
  CHECK(mentions(heard.await("blocked in the kernel").text, R"(job "blocker" [request="a1"])"));
  const Blocker later(runtime.cpu("later"));
  heard.await(R"(pool "later")");
  CHECK(heard.count(R"(pool "cpu")") == 1);
}

TEST_CASE("the watchdog tells a computing job from a blocked one") {
  Heard heard;
  bh::Runtime runtime(heard.alerting(impatient(workers(2))));
  const Spinner spinner(runtime.cpu());
  const bh::Alert computing = heard.await("spinner");
  CHECK(computing.kind == AlertKind::worker_computing);
  CHECK(computing.job == "spinner");
  const Blocker blocker(runtime.cpu());
  const bh::Alert blocked = heard.await("blocked in the kernel");
  CHECK(blocked.kind == AlertKind::worker_blocked);
  CHECK(blocked.job == "blocker");
  CHECK(blocked.pool == "cpu");
}

TEST_CASE("a long computation, its joiner and a blocking job are logged only if work is held up") {
  Heard heard;
  bh::Config config = impatient({.cpu = {{.workers = 2}, {.name = "later", .workers = 1}}});
  bh::Runtime runtime(heard.logging(config));
  const Blocker in_its_place(runtime.blocking());
  std::atomic<bool> stolen{false};
  auto forking = runtime.cpu().submit(
      [&] {
        bh::join([&] { until([&] { return stolen.load(); }); },
                 [&] {
                   stolen = true;
                   while (!bh::this_task::stop_requested()) {
                   }
                 });
      },
      {.name = "forking"});
  until([&] {
    return std::ranges::count(runtime.dump().threads, bh::Activity::joining,
                              &bh::ThreadInfo::activity) == 1;
  });
  const Blocker later(runtime.cpu("later"));
  heard.await(R"(pool "later")");
  CHECK(heard.count("") == 1);

  REQUIRE(runtime.cpu().post(one) == Status::ok);
  CHECK(mentions(heard.await("forking").text, "computing"));
  forking.cancel();
  static_cast<void>(forking.result());
}

TEST_CASE("queue levels and rejections raise alerts, each no more often than allowed") {
  Heard heard;
  bh::Runtime runtime(heard.alerting(impatient(
      {.cpu = {},
       .io = {},
       .blocking = {{.max_threads = 1, .capacity = 10, .when_full = bh::WhenFull::reject}}})));
  bh::BlockingPool& pool = runtime.blocking();
  Blocker blocker(pool);
  const auto post = [&](int count, Status expected) {
    for (int i = 0; i < count; ++i) REQUIRE(pool.post(one) == expected);
  };
  post(7, Status::ok);
  CHECK(heard.await("7 of 10").kind == AlertKind::queue_warning);
  CHECK(runtime.metrics().pool("blocking").queueing_for > 0s);
  CHECK(runtime.metrics().pool("blocking").full_for == 0s);
  post(2, Status::ok);
  CHECK(heard.await("9 of 10").kind == AlertKind::queue_alarm);
  post(1, Status::ok);
  post(1, Status::rejected);
  CHECK(heard.await("rejected").count == 1);
  post(100, Status::rejected);
  until([&] { return runtime.metrics().pool("blocking").full_for > 50ms; });
  CHECK(heard.count("") == 3);

  blocker.open();
  pool.wait_idle();
  const bh::PoolMetrics drained = runtime.metrics().pool("blocking");
  CHECK(drained.queueing_for + drained.full_for == 0s);
}

TEST_CASE("the start-up and periodic lines are logged when asked for") {
  Heard heard;
  bh::Config config = workers(2);
  config.watch = {.log_start = true, .log_every = 1ms};
  bh::Runtime runtime(heard.logging(config));
  CHECK(heard.count(R"(started compute pool "cpu" (threads 2)") == 1);
  runtime.run(one);
  CHECK(mentions(heard.await("1 submitted, 1 ok").text, "run p50"));
}

TEST_CASE("the watchdog sleeps without a time limit once the runtime is idle") {
  bh::Runtime runtime(impatient(workers(1)));
  auto sleeper = runtime.cpu().submit(forever());
  await_sleep_of_watchdog(runtime);
  sleeper.cancel();
  CHECK(sleeper.result().status() == Status::cancelled);
}

TEST_CASE("a bad setting of the watchdog is refused by name") {
  const auto refusal = [](const bh::Watch& watch) {
    return misuse([&] { const bh::Runtime runtime({.watch = watch}); });
  };
  CHECK(mentions(refusal({.stall_after = 0s}), "stall_after"));
  CHECK(mentions(refusal({.warning_level = 0.95}), "warning_level"));
  CHECK(mentions(refusal({.alarm_level = 90}), "alarm_level"));
  CHECK(mentions(refusal({.repeat_after = -1s}), "repeat_after"));
  CHECK(mentions(refusal({.log_every = 0s}), "log_every"));
}

}  // namespace
}  // namespace test
