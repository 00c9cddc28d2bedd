// Work and timers that a worker keeps to itself are neither hidden nor held up by it.

#include <atomic>
#include <latch>

#include "tests/support/runtime.hpp"

namespace {

/// Two workers, or two nodes of several idle groups each.
bh::Config any_size() {
  bh::Config config = test::workers(2);
  SUBCASE("two workers") {}
  SUBCASE("many groups") {
    config = test::workers(20);
    config.machine = std::make_shared<bh::Machine>(
        bh::Machine::from_description("pack:2 numa:1 l3:2 core:8 pu:1"));
  }
  config.watch.stall_after = bh::Duration::never();
  return config;
}

/// A job makes work of each kind runnable, and then holds its worker until that has run.
void stall_on_kept_work(bh::Runtime& rt) {
  bh::Event event;
  std::latch is_waiting(1);
  std::latch have_run(3);
  auto woken = rt.cpu().submit([&]() -> bh::Task<> {
    co_await bh::when_all(event.wait(), [&] { is_waiting.count_down(); });
    have_run.count_down();
  });
  is_waiting.wait();
  rt.run([&]() -> bh::Task<> {
    const auto stall = [&] {
      event.set();
      CHECK(rt.cpu().post([&] { have_run.count_down(); }) == bh::Status::ok);
      have_run.wait();
    };
    co_await bh::when_all(bh::on(rt.cpu(), [&] { have_run.count_down(); }), stall);
  });
  woken.get();
}

TEST_CASE("an idle worker takes what a stuck one has kept") {
  bh::Runtime rt(any_size());
  for (int round = 0; round < 20; ++round) stall_on_kept_work(rt);
}

TEST_CASE("workers that always have work of their own take what a stuck one has kept") {
  bh::Runtime rt(any_size());
  std::atomic<bool> is_done = false;
  bh::Channel<int> ready(1);
  ready.close();
  bool yields = false;
  const auto keep_busy = [&]() -> bh::Task<> {
    while (!is_done) {
      if (yields) co_await bh::yield();
      static_cast<void>(co_await ready.receive());
    }
  };
  for (const bool each : {true, false}) {
    yields = each;
    is_done = false;
    std::vector<bh::Future<void>> busy;
    while (busy.size() < 2 * rt.cpu().stats().threads) busy.push_back(rt.cpu().submit(keep_busy));
    stall_on_kept_work(rt);
    is_done = true;
    bh::all(std::move(busy)).get();
  }
}

TEST_CASE("a worker with full run queues takes over those of one that retires") {
  bh::Runtime rt(test::workers(2));
  constexpr int tasks = 4000;
  std::latch have_begun(tasks);
  std::atomic<bool> has_shrunk = false;
  std::atomic<int> have_seen = 0;
  const auto renew = [&]() -> bh::Task<> {
    have_begun.count_down();
    while (!has_shrunk) co_await bh::yield();
    ++have_seen;
    while (have_seen != tasks) co_await bh::yield();
  };
  for (int i = 0; i < tasks; ++i) REQUIRE(rt.cpu().post(renew) == bh::Status::ok);
  have_begun.wait();
  rt.cpu().reconfigure({.workers = 1});
  test::until([&] { return rt.cpu().stats().threads == 1; });
  has_shrunk = true;
  rt.cpu().wait_idle();
  CHECK(have_seen == tasks);
}

TEST_CASE("a timer fires although the worker that armed it is stuck") {
  bh::Runtime rt(test::workers(1));
  const auto stall = [] { test::until(bh::this_task::stop_requested); };
  CHECK(rt.run([&]() -> bh::Task<bool> {
    // The worker fires these itself, so the timer thread has lately left its queue to it.
    for (int i = 0; i < 100; ++i) co_await bh::sleep_for(10us);
    co_return co_await bh::with_timeout(50us, [&] {
      stall();
      return true;
    });
  }));
}

TEST_CASE("jobs that a worker has kept are counted, listed, withdrawn and handed back") {
  bh::Config config = test::workers(2);
  config.cpu[0].capacity = 1500;
  config.cpu[0].when_full = bh::WhenFull::reject;
  std::latch has_submitted(1);
  std::latch may_end(1);
  std::vector<bh::Future<void>> futures;
  bh::Runtime rt(config);
  test::Blocker blocker(rt.cpu());
  auto submitter = rt.cpu().submit([&] {
    while (futures.size() < 1501) futures.push_back(rt.cpu().submit([] {}));
    has_submitted.count_down();
    may_end.wait();
  });
  has_submitted.wait();
  CHECK(futures.back().result().status() == bh::Status::rejected);
  CHECK(rt.cpu().stats().queued == 1500);
  futures[3].cancel();
  CHECK(rt.cpu().stats().queued == 1499);
  SUBCASE("in a dump") {
    CHECK(std::ranges::count(rt.dump().jobs, bh::JobStage::queued, &bh::JobInfo::stage) == 1499);
  }
  SUBCASE("by a shutdown") {
    bh::ShutdownReport report = rt.cpu().shutdown_now();
    CHECK(report.unstarted.size() == 1499);
    for (bh::UnstartedJob& job : report.unstarted) job.dismiss();
  }
  may_end.count_down();
  blocker.open();
  rt.cpu().wait_idle();
}

TEST_CASE("under a small max_active, jobs start in the order in which one job submitted them") {
  bh::Config config = test::workers(4);
  config.cpu[0].max_active = 1;
  bh::Runtime rt(config);
  std::vector<int> order;
  rt.run([&]() -> bh::Task<> {
    for (int i = 0; i < 2000; ++i) {
      CHECK(rt.cpu().post([&order, i] { order.push_back(i); }) == bh::Status::ok);
      if (i % 100 == 0) co_await bh::sleep_for(100us);
    }
  });
  rt.cpu().wait_idle();
  CHECK(order.size() == 2000);
  CHECK(std::ranges::is_sorted(order));
}

TEST_CASE("a stop reaches every wait of a job whose tasks wait on many threads") {
  bh::Runtime rt(test::workers(4));
  constexpr int tasks = 5000;
  std::latch are_waiting(tasks);
  std::atomic<int> stopped = 0;
  const auto wait = [&]() -> bh::Task<> {
    for (int i = 0; i < 10; ++i) co_await bh::sleep_for(0s);
    are_waiting.count_down();
    const auto result = co_await bh::as_result(bh::with_timeout(1h, bh::sleep_for(2h)));
    stopped += result.status() == bh::Status::cancelled ? 1 : 0;
  };
  auto job = rt.cpu().submit(bh::when_all(std::vector(tasks, wait)));
  are_waiting.wait();
  test::until([&] { return !rt.dump().jobs.at(0).waits_on.empty(); });
  job.cancel();
  job.get();
  CHECK(stopped == tasks);
}

}  // namespace
