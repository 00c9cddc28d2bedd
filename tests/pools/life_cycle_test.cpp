// Shutdown, destruction, and what outlives a runtime.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "runtime/pools/managed_pool.hpp"
#include "tests/pools/rig.hpp"

namespace test {
namespace {

using bh::State;

/// Collects a runtime's log. Declare it before the runtime.
class Log {
 public:
  bh::Config watch(bh::Config config) {
    config.log = [this](std::string_view line) {
      const std::lock_guard locked(lock_);
      text_ += line;
    };
    return config;
  }

  bool mentions(std::string_view part) const {
    const std::lock_guard locked(lock_);
    return test::mentions(text_, part);
  }

 private:
  mutable std::mutex lock_;
  std::string text_;
};

int exit_code(pid_t child) {
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST_CASE("shutdown refuses outside work, and returns once the rest and its follow-up are done") {
  Rig rig(each_kind());
  const Probe probe;
  const Coroutine parent = [&]() -> bh::Task<int> {
    co_await nap(1s);
    CHECK(rig.pool.post(probe.work()) == Status::ok);
    co_return co_await rig.db.submit(probe.work());
  };
  auto future = rig.pool.submit(parent).then(rig.cpu, [](int) { return 5; });
  CHECK(rig.runtime.state() == State::running);
  std::jthread closer([&] {
    const bh::ShutdownReport report = rig.runtime.shutdown(24h);
    CHECK(report.drained);
    CHECK(report.unstarted.size() + report.stuck.size() == 0);
  });
  until([&] { return rig.runtime.state() == State::draining; });
  CHECK(mentions(rig.pool.submit(one).result().message(), "shutting down"));
  CHECK_THROWS_AS(rig.pool.run(one), bh::Rejected);
  rig.advance(1s);
  closer.join();
  CHECK(future.get() == 5);
  CHECK(probe.runs() == 2);
  CHECK(rig.runtime.state() == State::stopped);
  CHECK(rig.settled().threads == 0);
  CHECK(rig.runtime.shutdown(1s).drained);
}

TEST_CASE("shutdown cancels daemons and periodic jobs at once") {
  Rig rig(each_kind());
  auto sleeping = rig.pool.submit(forever(), {.daemon = true});
  auto delayed = rig.pool.submit(one, {.delay = 1h, .daemon = true});
  auto periodic = rig.pool.every(1h, Number(one));
  rig.clock->wait_for_timers(3);
  const bh::ShutdownReport report = rig.runtime.shutdown(24h);
  CHECK(report.drained);
  CHECK(report.unstarted.empty());
  CHECK(rig.settled().cancelled == 3);
  CHECK(rig.errors.all().empty());
}

TEST_CASE("a submitter that waits for room is refused when shutdown begins") {
  Rig rig(each_kind(), {.capacity = 0});
  Blocker blocker(rig.pool);
  const std::jthread submitter([&] {
    CHECK(rig.pool.post(one, {.timeout = 1h}) == Status::rejected);
    blocker.open();
  });
  rig.clock->wait_for_timers(1);
  CHECK(rig.runtime.shutdown(24h).drained);
}

TEST_CASE("after the grace, owning work that never started is handed back for another runtime") {
  std::vector<bh::UnstartedJob> unstarted;
  std::vector<std::string> traces;
  {
    Rig rig(each_kind(), {.max_active = 1});
    auto sleeper = rig.pool.submit(forever());
    rig.clock->wait_for_timers(1);
    const auto guard = trace.set("a1");
    const Coroutine work = [&]() -> bh::Task<int> {
      traces.push_back(std::string(bh::this_task::name()) + ' ' + current_trace());
      co_return 1;
    };
    auto delayed = rig.pool.submit(work, {.name = "delayed", .delay = 1h});
    REQUIRE(rig.pool.post(work, {.name = "queued"}) == Status::ok);
    const std::jthread borrower([&] { CHECK_THROWS_AS(rig.pool.run(one), bh::Cancelled); });
    until([&] { return rig.pool.stats().queued == 3; });

    bh::ShutdownReport report = rig.runtime.shutdown(1ms);
    CHECK_FALSE(report.drained);
    CHECK(report.stuck.empty());
    CHECK(sleeper.result().status() == Status::cancelled);
    CHECK(delayed.result().status() == Status::cancelled);
    CHECK(rig.settled().cancelled == 4);
    unstarted = std::move(report.unstarted);
  }
  REQUIRE(unstarted.size() == 2);
  CHECK(unstarted[0].pool() == "main");
  CHECK(*trace.get(unstarted[0].context()) == "a1");
  bh::Runtime next(workers(1));
  for (bh::UnstartedJob& job : unstarted) next.cpu().submit(std::move(job)).get();
  CHECK(traces == std::vector<std::string>{"delayed a1", "queued a1"});
}

TEST_CASE("shutdown names a stuck job, and the destructor does not wait for it") {
  Log log;
  Errors errors;
  const auto gate = std::make_shared<std::latch>(1);
  bh::Future<int> future;
  {
    bh::Runtime runtime(errors.watch(log.watch(workers(1))));
    const Number stuck = [gate] {
      gate->wait();
      return boom();
    };
    future = runtime.cpu().submit(stuck, {.name = "stuck"});
    until([&] { return !runtime.cpu().running_jobs().empty(); });
    const bh::ShutdownReport report = runtime.shutdown_now();
    REQUIRE(report.stuck.size() == 1);
    CHECK(report.stuck[0].name == "stuck");
  }
  CHECK(log.mentions("stuck"));
  gate->count_down();
  future.wait_for(bh::Duration::never());
  future = {};
  CHECK(errors.all().empty());  // What `on_error` refers to may end with the runtime.
}

TEST_CASE("one pool can be shut down while the others go on") {
  Rig rig(each_kind());
  const Coroutine round_trip = [&]() -> bh::Task<int> {
    co_await nap(1s);
    co_return co_await bh::on(rig.cpu, bh::on(rig.pool, one));
  };
  auto future = rig.pool.submit(round_trip);
  std::jthread closer([&] { CHECK(rig.pool.shutdown(24h).drained); });
  until([&] { return rig.pool.state() == State::draining; });
  CHECK(rig.cpu.run([&] { return rig.pool.post(one); }) == Status::rejected);
  rig.advance(1s);
  closer.join();
  CHECK(future.get() == 1);
  CHECK(rig.pool.state() == State::stopped);
  CHECK(rig.runtime.state() == State::running);
  CHECK(rig.cpu.run(one) + rig.db.run(one) == 2);
}

TEST_CASE("each submission that races a shutdown runs or is refused") {
  const Kind kind = each_kind();
  for (int round = 0; round < 50; ++round) {
    Rig rig(kind, {.threads = 2, .capacity = 8});
    const Probe probe;
    std::atomic<int> admitted{0};
    {
      const auto submit = [&] {
        while (rig.pool.post(probe.work()) == Status::ok) ++admitted;
      };
      const std::jthread first(submit);
      const std::jthread second(submit);
      until([&] { return admitted > round; });
      CHECK(rig.runtime.shutdown(24h).unstarted.empty());
    }
    CHECK(probe.runs() == admitted);
    CHECK(rig.settled().rejected == 2);
  }
}

TEST_CASE("waiting for oneself is a UsageError") {
  Rig rig(each_kind());
  rig.pool.run(Action([&] {
    CHECK(mentions(misuse([&] { rig.runtime.shutdown(1s); }), "outside the runtime"));
    CHECK(mentions(misuse([&] { rig.pool.shutdown_now(); }), "outside the runtime"));
    CHECK(mentions(misuse([&] { rig.pool.wait_idle(); }), "outside the runtime"));
  }));
  const Action from_borrowed = [&] { rig.pool.wait_idle(); };
  CHECK(mentions(misuse([&] { rig.pool.run(bh::on(rig.db, from_borrowed)); }), "own caller"));
  CHECK(rig.runtime.state() == State::running);
}

TEST_CASE("on_terminated is called once") {
  for (const bool by_shutdown : {true, false}) {
    int calls = 0;
    {
      bh::Config config = workers(1);
      config.on_terminated = [&] { ++calls; };
      bh::Runtime runtime(config);
      if (by_shutdown) runtime.shutdown(1s);
      CHECK(calls == (by_shutdown ? 1 : 0));
    }
    CHECK(calls == 1);
  }
}

TEST_CASE("the destructor drains, and logs what it is waiting for") {
  Log log;
  const Probe probe;
  {
    bh::Runtime runtime(log.watch(workers(1)));
    const Action slow = [&] {
      while (!log.mentions("slow")) std::this_thread::sleep_for(1ms);
    };
    REQUIRE(runtime.cpu().post(slow, {.name = "slow"}) == Status::ok);
    REQUIRE(runtime.cpu().post(probe.work()) == Status::ok);
  }
  CHECK(log.mentions("waiting for"));
  CHECK(probe.runs() == 1);
}

TEST_CASE("during unwinding the destructor cancels first, and reports what it drops") {
  Errors errors;
  bh::Future<int> sleeper;
  const Probe probe;
  const Action unwinds = [&] {
    bh::Runtime runtime(errors.watch(workers(1)));
    sleeper = runtime.cpu().submit(forever());
    until([&] { return !runtime.cpu().running_jobs().empty(); });
    REQUIRE(runtime.cpu().post(probe.work(), {.name = "dropped", .delay = 24h}) == Status::ok);
    boom();
  };
  CHECK_THROWS_WITH(unwinds(), "boom");
  CHECK(sleeper.result().status() == Status::cancelled);
  CHECK(probe.closures() == 0);
  CHECK(errors.all().at(0).job == "dropped");
  CHECK(errors.all().at(0).thrown == Status::cancelled);
}

TEST_CASE("a job may destroy its own runtime") {
  Log log;
  auto runtime = std::make_unique<bh::Runtime>(log.watch(workers(1)));
  std::latch submitted(1);
  auto future = runtime->cpu().submit(Action([&] {
    submitted.wait();
    runtime.reset();
  }));
  submitted.count_down();
  future.get();
  CHECK(log.mentions("its own thread"));
}

TEST_CASE("futures and promises outlive the runtime, and further work is rejected") {
  std::optional<bh::Promise<int>> promise;
  bh::Future<int> kept;
  bh::Future<int> extended;
  bh::Future<int> waiting;
  const auto add_one = [](int n) { return n + 1; };
  {
    Rig rig(each_kind());
    kept = rig.pool.submit(one);
    extended = rig.pool.submit(one);
    waiting = promise.emplace(rig.pool).future().then(add_one);
  }
  kept.cancel();
  CHECK(kept.timeout(1s).get() == 1);
  CHECK(extended.then(add_one, {.timeout = 1h}).result().status() == Status::rejected);
  CHECK(promise->set_value(1));
  CHECK(waiting.result().status() == Status::rejected);
}

TEST_CASE("in a forked child the parent's runtime fails fast") {
  auto rig = std::make_unique<Rig>(each_kind());
  auto pending = rig->pool.submit(forever());
  rig->clock->wait_for_timers(1);
  const pid_t child = fork();
  if (child == 0) {
    bool all_refused = true;
    for (const Action& call : std::initializer_list<Action>{
             [&] { rig->pool.submit(one); }, [&] { rig->pool.run(one); }, [&] { pending.get(); },
             [&] { rig->pool.wait_idle(); }, [&] { rig->pool.stats(); },
             [&] { rig->runtime.shutdown(1s); }, [&] { pending.timeout(1s); }}) {
      all_refused &= mentions(misuse(call), "fork");
    }
    rig.reset();
    _exit(all_refused ? 0 : 1);
  }
  CHECK(exit_code(child) == 0);
  pending.cancel();
}

[[noreturn]] void exit_with_work_queued() {
  static std::atomic<int> runs{0};
  // Registered first, so it runs after the runtime's destructor.
  REQUIRE(std::atexit([] {
            if (runs != 200) _exit(1);
          }) == 0);
  static bh::Runtime runtime;
  const Action count = [] { ++runs; };
  for (int i = 0; i < 100; ++i) {
    REQUIRE(runtime.cpu().post(count, {.delay = 10ms}) == Status::ok);
    REQUIRE(runtime.blocking().post(count) == Status::ok);
  }
  std::exit(42);
}

TEST_CASE("a static runtime drains at exit") {
  if (std::getenv("BULKHEAD_TEST_CHILD") != nullptr) exit_with_work_queued();
  std::string program = "/proc/self/exe";
  std::string filter = "--test-case=a static runtime drains at exit";
  std::string marker = "BULKHEAD_TEST_CHILD=1";
  const std::array<char*, 3> arguments{program.data(), filter.data(), nullptr};
  std::vector<char*> environment{marker.data()};
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  environment.push_back(nullptr);

  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, program.c_str(), &quiet, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&quiet);
  REQUIRE(error == 0);
  CHECK(exit_code(child) == 42);
}

TEST_CASE("handed-back work is reported unless it is submitted again or dismissed") {
  Rig rig(each_kind());
  Blocker blocker(rig.pool);
  for (const char* name : {"again", "dismissed", "dropped"}) {
    REQUIRE(rig.pool.post(one, {.name = name}) == Status::ok);
  }
  const std::jthread opener([&] {
    until([&] { return rig.pool.stats().cancelled == 3; });
    blocker.open();
  });
  {
    bh::ShutdownReport report = rig.pool.shutdown_now();
    REQUIRE(report.unstarted.size() == 3);
    rig.db.submit(std::move(report.unstarted[0])).get();
    report.unstarted[1].dismiss();
    CHECK(rig.errors.all().empty());
  }
  REQUIRE(rig.errors.all().size() == 1);
  CHECK(rig.errors.all()[0].job == "dropped");
  CHECK(rig.errors.all()[0].status == Status::cancelled);
}

TEST_CASE("a pool is not idle while a callback that may submit a continuation is pending") {
  Rig rig(each_kind());
  std::latch in_callback(1);
  std::latch released(1);
  const bh::Promise<int> promise(rig.pool);
  promise.future().timeout(1s).on_ready([&](const bh::Result<int>&) {
    in_callback.count_down();
    released.wait();
  });
  rig.advance(1s);
  in_callback.wait();
  CHECK_FALSE(bh::detail::Access::managed(rig.pool).is_idle());
  released.count_down();
  rig.pool.wait_idle();
}

TEST_CASE("the destructor runs the handler of a timeout that ends the last job") {
  for (int round = 0; round < 100; ++round) {
    bool is_handled = false;
    {
      const auto clock = std::make_shared<bh::ManualClock>();
      bh::Runtime runtime({.cpu = {{.workers = 1}}, .io = {}, .blocking = {}, .clock = clock});
      runtime.cpu().submit(one, {.delay = 1h}).timeout(1s).handle([&](const bh::Result<int>&) {
        is_handled = true;
      });
      clock->advance(1s);
    }
    REQUIRE(is_handled);
  }
}

TEST_CASE("shielded work may use other pools after a shutdown has cancelled its job") {
  Rig rig(Kind::compute);
  std::atomic<int> commits{0};
  const auto commit = [&]() -> bh::Task<> {
    co_await bh::sleep_for(1s);
    co_await bh::on(rig.db, [&] {
      bh::this_task::throw_if_stopped();
      ++commits;
    });
  };
  auto future = rig.pool.submit(bh::shield(1h, commit));
  rig.clock->wait_for_timers(2);
  SUBCASE("while the shutdown waits") {
    const std::jthread ticker([&] {
      until([&] { return rig.db.state() >= bh::State::cancelling; });
      rig.clock->advance(1s);
    });
    rig.runtime.shutdown({});
  }
  SUBCASE("after it has named the job as stuck") {
    CHECK(rig.runtime.shutdown({}).stuck.size() == 1);
    rig.clock->advance(1s);
  }
  CHECK(future.result().ok());
  CHECK(commits == 1);
  until([&] {
    return bh::detail::Access::managed(rig.pool).is_idle() &&
           bh::detail::Access::managed(rig.db).is_idle();
  });
}

TEST_CASE("the handler of a job that a shutdown cancels runs, and cannot hold it up") {
  Rig rig(each_kind());
  Status seen = Status::ok;
  auto handled = rig.pool.submit(forever()).handle([&](const bh::Result<int>& result) {
    seen = result.status();
    return forever();
  });
  rig.clock->wait_for_timers(1);
  CHECK(rig.runtime.shutdown({}).stuck.empty());
  CHECK(seen == Status::cancelled);
  CHECK(handled.result().status() == Status::cancelled);
}

}  // namespace
}  // namespace test
