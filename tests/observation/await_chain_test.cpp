#include <algorithm>
#include <source_location>
#include <sstream>

#include "tests/pools/rig.hpp"

namespace test {
namespace {

using Lines = std::vector<std::uint32_t>;
using Cycles = std::vector<std::vector<std::uint64_t>>;

Lines lines_of(std::span<const bh::AwaitSite> chain) {
  Lines lines;
  for (const bh::AwaitSite& site : chain) {
    CHECK(site.file.ends_with("await_chain_test.cpp"));
    lines.push_back(site.line);
  }
  return lines;
}

std::uint64_t waits_in(const bh::Dump& dump, std::string_view what) {
  std::uint64_t count = 0;
  for (const bh::JobInfo& job : dump.jobs) {
    if (job.stage != bh::JobStage::suspended) continue;
    for (const bh::AwaitInfo& await : job.awaits)
      count += mentions(await.what, what) ? await.count : 0;
  }
  return count;
}

/// A dump that began after so many tasks had begun to wait for `what`.
bh::Dump dump_with(const bh::Runtime& runtime, std::string_view what, std::uint64_t count = 1) {
  until([&] { return waits_in(runtime.dump(), what) == count; });
  return runtime.dump();
}

const bh::JobInfo& listed_job(const bh::Dump& dump, std::string_view name) {
  const auto found = std::ranges::find(dump.jobs, name, &bh::JobInfo::name);
  REQUIRE(found != dump.jobs.end());
  return *found;
}

const bh::AwaitInfo& await_for(const bh::JobInfo& job, std::string_view what) {
  const auto found =
      std::ranges::find_if(job.awaits, [&](auto& await) { return mentions(await.what, what); });
  REQUIRE(found != job.awaits.end());
  return *found;
}

struct alignas(128) Wide {};

constexpr std::uint32_t leaf_line = __LINE__ + 2;
bh::Task<Wide> leaf(bh::Event& event, bool throws) {
  co_await event.wait();
  if (throws) throw std::runtime_error("leaf");
  co_return Wide();
}

constexpr std::uint32_t pair_line = __LINE__ + 2;
bh::Task<> pair_of_leaves(bh::Event& event, bool throws) {
  co_await bh::when_all(leaf(event, throws), bh::with_timeout(1h, leaf(event, false)));
}

constexpr std::uint32_t family_line = __LINE__ + 5;
bh::Task<> family(bh::Event& event, bool throws) {
  const auto body = [&](bh::TaskGroup& group) -> bh::Task<> {
    co_await group.spawn(pair_of_leaves(event, throws));
  };
  co_await bh::with_task_group(body);
}

const Lines family_chain{leaf_line, pair_line, family_line};

constexpr std::uint32_t descend_line = __LINE__ + 3;
bh::Task<> descend(int depth, bh::Task<> bottom) {
  bh::Task<> next = depth == 0 ? std::move(bottom) : descend(depth - 1, std::move(bottom));
  co_await next;
}

TEST_CASE("a dump has the chain of awaits through branches, timeouts, groups and shields") {
  bh::Event event;
  bh::Runtime runtime(workers(2));
  bh::Future<void> job = runtime.cpu().submit(bh::shield(1h, family(event, false)), {.name = "a"});
  const bh::Dump dump = dump_with(runtime, "an event", 2);
  const bh::AwaitInfo& await = await_for(listed_job(dump, "a"), "an event");
  CHECK(await.count == 2);
  CHECK(lines_of(await.chain) == family_chain);
  CHECK(mentions(await.chain.at(0).function, "leaf"));
  CHECK(dump.cycles.empty());

  std::ostringstream text;
  text << dump;
  CHECK(mentions(text.str(), "2 tasks wait for an event\n      at "));
  CHECK(mentions(text.str(), "await_chain_test.cpp:" + std::to_string(pair_line) + " in "));
  event.set();
  job.get();
}

TEST_CASE("a long chain keeps its innermost awaits") {
  bh::Event event;
  bh::Runtime runtime(workers(1));
  bh::Future<void> job = runtime.cpu().submit(descend(1000, pair_of_leaves(event, false)));
  Lines expected{leaf_line, pair_line};
  expected.resize(bh::longest_await_chain, descend_line);
  CHECK(lines_of(dump_with(runtime, "an event", 2).jobs.at(0).awaits.at(0).chain) == expected);
  event.set();
  job.get();
}

TEST_CASE("waits for IO, for a future and for another library have their chains") {
  struct Foreign : std::suspend_always {
    void await_suspend(std::coroutine_handle<> waiter) const { kept = waiter.address(); }
    std::atomic<void*>& kept;
  };
  std::atomic<void*> kept{nullptr};
  bh::Runtime runtime({.cpu = {{.workers = 1}}});
  constexpr std::uint32_t first_line = __LINE__ + 1;
  const auto foreign = [&]() -> bh::Task<> { co_await Foreign{{}, kept}; };
  bh::Future<void> inner = runtime.cpu().submit(foreign, {.name = "inner"});
  constexpr std::uint32_t second_line = __LINE__ + 3;
  const auto both = [&]() -> bh::Task<> {
    bh::Listener listener = co_await runtime.io().listen(bh::Address::ip("127.0.0.1", 0));
    co_await bh::when_any(std::move(inner), listener.accept());
  };
  bh::Future<void> outer = runtime.cpu().submit(both, {.name = "outer"});
  dump_with(runtime, "accept");
  const bh::Dump dump = dump_with(runtime, "another library");
  CHECK(lines_of(listed_job(dump, "inner").awaits.at(0).chain) == Lines{first_line});
  const bh::JobInfo& job = listed_job(dump, "outer");
  CHECK(lines_of(await_for(job, "accept").chain) == Lines{second_line});
  CHECK(lines_of(await_for(job, "inner").chain) == Lines{second_line});
  CHECK(await_for(job, "inner").holder == listed_job(dump, "inner").id);
  until([&] { return kept != nullptr; });
  std::coroutine_handle<>::from_address(kept).resume();
  outer.get();
}

template <class First, class Second>
bh::Task<> lock_both(First& first, Second& second, bh::Event& go) {
  const auto held = co_await first.lock();
  co_await go.wait();
  const auto wanted = co_await second.lock();
}

/// Cancels its jobs as it ends.
struct Stuck {
  ~Stuck() { static_cast<void>(runtime.shutdown_now()); }
  void start(bh::Task<> task, std::string name) {
    REQUIRE(runtime.cpu().post(std::move(task), {.name = std::move(name)}) == Status::ok);
  }

  bh::Mutex a{"a\n"}, b;
  bh::SharedMutex c{"c"};
  bh::Semaphore slots{1, "slots"};
  bh::Event go, never;
  bh::Runtime runtime{workers(2)};
};

TEST_CASE_FIXTURE(Stuck, "a dump names each lock and its holder, and points out their cycle") {
  start(lock_both(a, b, go), "first");
  start(lock_both(b, c, go), "second");
  start(lock_both(c, a, go), "third");
  CHECK(dump_with(runtime, "an event", 3).cycles.empty());
  go.set();
  bh::Mutex own;
  start(lock_both(own, a, go), "bystander");
  const bh::Dump dump = dump_with(runtime, "mutex", 4);
  const auto id = [&](const char* name) { return listed_job(dump, name).id; };
  CHECK(await_for(listed_job(dump, "first"), "a mutex").holder == id("second"));
  CHECK(await_for(listed_job(dump, "second"), "shared mutex \"c\"").holder == id("third"));
  CHECK(await_for(listed_job(dump, "bystander"), "mutex \"a\\x0a\"").holder == id("first"));
  CHECK(dump.cycles == Cycles{{id("first"), id("second"), id("third")}});
  std::ostringstream text;
  text << dump;
  CHECK(mentions(text.str(), "for a mutex, held by #2\n"));
  CHECK(mentions(text.str(), "CYCLE: #1 waits for #2 waits for #3 waits for #1\n"));
  static_cast<void>(runtime.shutdown_now());
}

TEST_CASE_FIXTURE(Stuck, "a cycle may be one job, or go through a future") {
  go.set();
  SUBCASE("a job that locks twice") {
    start(lock_both(a, a, go), "twice");
    CHECK(dump_with(runtime, "mutex").cycles == Cycles{{1}});
  }
  SUBCASE("a job that awaits one that needs its mutex") {
    const auto outer = [](Stuck& self) -> bh::Task<> {
      const auto held = co_await self.a.lock();
      co_await self.runtime.cpu().submit(lock_both(self.b, self.a, self.go));
    };
    start(outer(*this), "outer");
    dump_with(runtime, "job");
    CHECK(dump_with(runtime, "mutex").cycles == Cycles{{1, 2}});
  }
}

TEST_CASE_FIXTURE(Stuck, "a wait that can end is no cycle") {
  SUBCASE("tasks of one job share a mutex") {
    start(bh::detail::without_value(
              bh::detail::as_task(bh::when_all(lock_both(a, b, never), lock_both(a, b, never)))),
          "both");
    dump_with(runtime, "an event");
    const bh::Dump dump = dump_with(runtime, "mutex");
    CHECK(await_for(dump.jobs.at(0), "mutex").holder == 1);
    CHECK(dump.cycles.empty());
  }
  SUBCASE("the task that holds it is at work") {
    std::latch is_held(1), release(1);
    const auto hold = [&]() -> bh::Task<> {
      const auto held = co_await a.lock();
      is_held.count_down();
      release.wait();
    };
    const auto in_group = [&](bh::TaskGroup& group) -> bh::Task<> {
      co_await group.spawn(hold);
      is_held.wait();
      const auto held = co_await a.lock();
    };
    start(bh::with_task_group(in_group), "group");
    until([&] {
      const bh::Dump dump = runtime.dump();
      return !dump.jobs.empty() && !dump.jobs[0].awaits.empty();
    });
    CHECK(runtime.dump().cycles.empty());
    release.count_down();
    runtime.cpu().wait_idle();
  }
  SUBCASE("a job has given its permit away") {
    const auto twice = [](Stuck& self, bh::Semaphore::Permit& given) -> bh::Task<> {
      given = co_await self.slots.acquire();
      const auto second = co_await self.slots.acquire();
    };
    bh::Semaphore::Permit given;
    start(twice(*this, given), "giver");
    CHECK(dump_with(runtime, "semaphore \"slots\"").cycles.empty());
    static_cast<void>(runtime.shutdown_now());
  }
  SUBCASE("the job that took the mutex has ended") {
    const auto take = [&]() -> bh::Task<bh::Mutex::Guard> { co_return co_await a.lock(); };
    const bh::Mutex::Guard kept = runtime.run(take);
    start(lock_both(a, b, go), "later");
    CHECK(dump_with(runtime, "mutex").jobs.at(0).awaits.at(0).holder == 0);
    static_cast<void>(runtime.shutdown_now());
  }
}

TEST_CASE_FIXTURE(Stuck, "jobs that take locks in order never show a cycle") {
  const auto contend = [](Stuck& self, bool is_inner_only) -> bh::Task<> {
    for (;;) {
      bh::Mutex::Guard outer;
      if (!is_inner_only) outer = co_await self.a.lock();
      const auto inner = co_await self.b.lock();
      co_await bh::yield();
    }
  };
  for (int i = 0; i < 8; ++i) start(contend(*this, i % 2 == 0), "busy");
  for (int i = 0; i < 300; ++i) CHECK(runtime.dump().cycles.empty());
}

/// Keeps the chain of each error that is reported.
struct Chains {
  std::vector<Lines> after_all() {
    runtime.cpu().wait_idle();
    const std::lock_guard locked(lock);
    return seen;
  }
  bh::Config config() {
    bh::Config made = workers(2);
    made.on_error = [this](const bh::ErrorReport& report) {
      const std::lock_guard locked(lock);
      seen.push_back(lines_of(report.chain));
    };
    return made;
  }

  std::mutex lock;
  std::vector<Lines> seen;
  bh::Event event;
  bh::Runtime runtime{config()};
};

TEST_CASE_FIXTURE(Chains, "an unobserved error has the chain of the task that it first left") {
  event.set();
  SUBCASE("posted") { REQUIRE(runtime.cpu().post(family(event, true)) == Status::ok); }
  SUBCASE("its future is dropped") { static_cast<void>(runtime.cpu().submit(family(event, true))); }
  SUBCASE("its continuation's is") {
    static_cast<void>(runtime.cpu().submit(family(event, true)).then([] {}));
  }
  CHECK(after_all() == std::vector<Lines>{family_chain});
}

TEST_CASE_FIXTURE(Chains, "an error keeps its chain however deep that is") {
  event.set();
  REQUIRE(runtime.cpu().post(descend(300, pair_of_leaves(event, true))) == Status::ok);
  CHECK(after_all().at(0).at(0) == leaf_line);
}

TEST_CASE_FIXTURE(Chains, "an error does not get the chain of one that was caught") {
  event.set();
  constexpr std::uint32_t last_await = __LINE__ + 4;
  const auto retry = [&]() -> bh::Task<> {
    for (int i = 0; i < 20; ++i) {
      try {
        co_await family(event, true);
      } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): as a retry would
      }
    }
    throw std::runtime_error("gave up");
  };
  REQUIRE(runtime.cpu().post(retry) == Status::ok);
  CHECK(after_all() == std::vector<Lines>{Lines{last_await}});
  REQUIRE(runtime.cpu().post([] { throw std::runtime_error("plain"); }) == Status::ok);
  CHECK(after_all().at(1).empty());
}

TEST_CASE("the default log line of a job that timed out says where it waited") {
  std::string line;
  bh::Event never;
  bh::Config config = workers(1);
  const auto clock = config.clock = std::make_shared<bh::ManualClock>();
  config.log = [&](std::string_view text) {
    if (mentions(text, "timed_out")) line = text;
  };
  {
    bh::Runtime runtime(config);
    const auto wide = [&]() -> bh::Task<> {
      std::vector<bh::Task<>> pairs(10);
      for (bh::Task<>& pair : pairs) pair = pair_of_leaves(never, false);
      co_await bh::when_all(std::move(pairs));
    };
    REQUIRE(runtime.cpu().post(wide, {.timeout = 1s}) == Status::ok);
    dump_with(runtime, "an event", 20);
    clock->advance(1s);
    runtime.cpu().wait_idle();
  }
  CHECK(mentions(line, "await_chain_test.cpp:" + std::to_string(leaf_line) + ", awaited at "));
}

}  // namespace
}  // namespace test
