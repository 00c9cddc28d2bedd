// How a worker shares its time between resumptions and new jobs, and what it tells of their waits.

#include <sstream>

#include "bulkhead/detail/base/rough_ticks.hpp"
#include "runtime/scheduler/resumption_waits.hpp"
#include "runtime/scheduler/turn_share.hpp"
#include "tests/support/runtime.hpp"

namespace {

using bh::detail::TurnShare;

/// How many resumptions of one length run before the next job, after a job of another.
std::uint64_t resumptions_after(std::uint64_t job, std::uint64_t resumption) {
  TurnShare share;
  std::uint64_t now = 12'345;
  share.begin_job(now);
  share.end_job(now += job);
  std::uint64_t count = 0;
  for (; !share.has_had_a_turn() || !share.is_jobs_turn(now); now += resumption, ++count) {
    share.count_resumption();
  }
  return count;
}

TEST_CASE("resumptions get three turns and as much time as the job that went ahead, up to a cap") {
  CHECK(resumptions_after(10, 10'000) == 3);
  CHECK(resumptions_after(10, TurnShare::long_turn) == 1);
  CHECK(resumptions_after(2'000'000, 10'000) == 200);
  CHECK(resumptions_after(60'000'000'000, 10'000) == TurnShare::most_owed / 10'000);
}

TEST_CASE("after a long job has gone ahead of waiting resumptions, the next job waits as long") {
  using bh::detail::rough_ticks;
  constexpr std::uint64_t length = TurnShare::most_owed / 5;
  bh::Runtime rt{test::workers(1)};
  std::uint64_t first_ended = 0;
  std::uint64_t second_began = 0;
  rt.run([&]() -> bh::Task<> {
    auto first = rt.cpu().submit([&] {
      const std::uint64_t began = rough_ticks();
      test::until([&] { return (first_ended = rough_ticks()) - began >= length; });
    });
    auto second = rt.cpu().submit([&] { second_began = rough_ticks(); });
    while (second_began == 0) co_await bh::yield();
  });
  // A lower bound, which a slow machine only makes safer.
  CHECK(second_began - first_ended >= length);
}

TEST_CASE("the wait of a resumption is timed on the runtime's clock, apart from the wait of jobs") {
  const auto clock = std::make_shared<bh::ManualClock>();
  bh::Config config = test::workers(1);
  config.clock = clock;
  bh::Runtime rt{config};
  auto sleeper = rt.cpu().submit(bh::sleep_for(1s));
  clock->wait_for_timers(1);
  test::Blocker blocker(rt.cpu());
  clock->advance(1s);  // The timer thread's first hand-over.
  clock->advance(7ms);
  blocker.open();
  sleeper.get();

  const bh::PoolMetrics pool = rt.metrics().pool("cpu");
  bh::Histogram expected;
  expected.add(7ms);
  CHECK(pool.resumption_wait.buckets == expected.buckets);
  CHECK(pool.resumption_wait.mean() == 7ms);
  CHECK(pool.timing.wait.mean() == 0ms);
  CHECK((std::ostringstream() << pool).str().find("; resumption wait p50 ") != std::string::npos);
}

TEST_CASE("a thread's first resumption is timed, and then one in each period") {
  bh::Runtime rt{test::workers(1)};
  rt.run([]() -> bh::Task<> {
    for (unsigned i = 0; i <= 10 * bh::detail::ResumptionWaits::period; ++i) co_await bh::yield();
  });
  CHECK(rt.metrics().pool("cpu").resumption_wait.count() == 11);
}

}  // namespace
