// Errors that nobody observes, and the context in which they are reported.

#include "tests/pools/rig.hpp"

namespace test {
namespace {

TEST_CASE("another job's rejection or timeout that escapes a job is a failure") {
  Rig rig(each_kind());
  const Number rejected = []() -> int { throw bh::Rejected("elsewhere"); };
  CHECK(rig.pool.submit(rejected).result().status() == Status::failed);
  const Coroutine waits = [&]() -> bh::Task<int> {
    co_return co_await rig.db.submit(one, {.timeout = 0s});
  };
  CHECK(rig.pool.submit(waits, {.timeout = 1h}).result().status() == Status::failed);
}

TEST_CASE("each exception reaches a waiter or on_error, once, and the threads live on") {
  Rig rig(each_kind());
  REQUIRE(rig.pool.post(boom, {.name = "posted"}) == Status::ok);
  {
    const Blocker blocker(rig.pool);
    rig.pool.submit(boom, {.name = "dropped early"});
    rig.pool.submit(boom, {.name = "before a dropped step"}).then([](int n) { return n + 1; });
  }
  rig.pool.wait_idle();
  rig.pool.submit(boom, {.name = "dropped late"}).wait_for(bh::Duration::never());
  rig.pool.wait_idle();
  CHECK_THROWS_WITH(
      rig.pool.run(bh::when_all(Number(boom), bh::shield(1h, Number(boom))), {.name = "siblings"}),
      "boom");
  std::vector<std::string> jobs;
  for (const Errors::Entry& entry : rig.errors.all()) {
    CHECK(entry.pool == "main");
    CHECK(entry.message == "boom");
    jobs.push_back(entry.job);
  }
  CHECK(jobs == std::vector<std::string>{"posted", "dropped early", "before a dropped step",
                                         "dropped late", "siblings"});
  CHECK(rig.pool.run(one) == 1);
}

TEST_CASE("by default an unobserved failure is logged with its pool, job and cause") {
  std::vector<std::string> lines;
  {
    bh::Config config = workers(1);
    config.log = [&](std::string_view line) { lines.emplace_back(line); };
    bh::Runtime runtime(config);
    REQUIRE(runtime.cpu().post(boom, {.name = "two\nlines"}) == Status::ok);
    runtime.cpu().wait_idle();
  }
  REQUIRE(lines.size() == 1);
  for (const char* part : {"cpu", "two", "failed", "boom"}) CHECK(mentions(lines[0], part));
  CHECK_FALSE(mentions(lines[0], "\n"));
}

TEST_CASE("context follows a job across forks, awaits, pools and steps, and reaches no other") {
  Rig rig(each_kind(), {.threads = 2});
  const auto traced = [](const char* expected) {
    return Number([expected] { return current_trace() == expected; });
  };
  const Coroutine changes_its_own = []() -> bh::Task<int> {
    const auto guard = trace.set("branch");
    co_await bh::yield();
    co_return current_trace() == "branch";
  };
  const Coroutine request = [&]() -> bh::Task<int> {
    const auto [left, right] = bh::join(traced("a1"), traced("a1"));
    const auto [changed, sibling] = co_await bh::when_all(changes_its_own, traced("a1"));
    const int borrowed = co_await bh::on(rig.db, traced("a1"));
    const int owned = co_await rig.db.submit(traced("a1"));
    co_return left + right + changed + sibling + borrowed + owned;
  };
  bh::Future<int> future;
  {
    const auto guard = trace.set("a1");
    future = rig.pool.submit(request);
  }
  CHECK(future.then(rig.db, std::function<int(int)>([&](int n) { return n + traced("a1")(); }))
            .get() == 7);
  CHECK(rig.pool.run(traced("none")) + rig.db.run(traced("none")) == 2);
}

TEST_CASE("on_error sees the context of the job that failed") {
  std::string seen;
  bh::Config config = workers(1);
  config.on_error = [&](const bh::ErrorReport&) { seen += current_trace(); };
  bh::Runtime runtime(config);
  bh::Future<int> future;
  {
    const auto guard = trace.set("a1");
    REQUIRE(runtime.cpu().post(boom) == Status::ok);
    future = runtime.cpu().submit(boom);
  }
  runtime.cpu().wait_idle();
  future = {};
  CHECK(seen == "a1a1");
}

TEST_CASE("what an on_ready function throws is reported") {
  Rig rig(Kind::compute);
  rig.pool.submit(one).on_ready([](const bh::Result<int>&) { boom(); });
  rig.settled();
  REQUIRE(rig.errors.all().size() == 1);
  CHECK(rig.errors.all()[0].message == "boom");
}

}  // namespace
}  // namespace test
