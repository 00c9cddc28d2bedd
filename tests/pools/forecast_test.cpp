// The forecast of later turns, alone.

#include "runtime/pools/work_forecast.hpp"
#include "tests/pools/rig.hpp"

namespace test {
namespace {

using bh::detail::Pace;
using bh::detail::TimedJob;
using std::chrono::nanoseconds;

class Forecasting {
 public:
  static TimedJob job(nanoseconds limit, std::uint8_t name = 0, unsigned char priority = 1) {
    static constexpr char type = 0;
    return {&type, name, {}, limit, priority};
  }

  /// Runs `count` jobs, one after another, whose later turns take `cost`.
  void run(const TimedJob& job, int count, nanoseconds cost, bool are_late, nanoseconds wait) {
    for (int i = 0; i < count; ++i) {
      bh::detail::TurnTime* sum = forecast.try_book(job, {}, now);
      REQUIRE(sum != nullptr);
      sum->nanoseconds += cost.count();
      now += cost;
      forecast.note_end(job, *sum, are_late ? 2 * job.left : cost, {1, wait}, now);
    }
  }

  void overload(const TimedJob& job, nanoseconds cost) { run(job, 32, cost, true, job.limit()); }

  /// How many of `count` jobs that come at once are taken.
  int offer(const TimedJob& job, int count, Pace pace = {}) {
    int taken = 0;
    while (count-- > 0) taken += forecast.try_book(job, pace, now) != nullptr ? 1 : 0;
    return taken;
  }

  bh::detail::WorkForecast forecast;
  nanoseconds now = 1s;
};

TEST_CASE_FIXTURE(Forecasting, "forecast: nothing is shed without a backlog") {
  SUBCASE("in time") { run(job(64ms), 64, 1ms, false, 20ms); }
  SUBCASE("late, but not for the pool's fault") { run(job(64ms), 64, 1ms, true, 1ms); }
  CHECK(offer(job(64ms), 1000) == 1000);
}

TEST_CASE_FIXTURE(Forecasting,
                  "forecast: during a backlog, a burst is cut to what fits the limit") {
  run(job(64ms), 16, 1ms, false, {});
  CHECK(offer(job(64ms), 1000, {1, 8ms}) == 65 + 3);
}

TEST_CASE_FIXTURE(Forecasting, "forecast: an overloaded pool takes what its threads can do") {
  overload(job(64ms), 1ms);
  const auto taken_in_a_second = [&](Pace pace) {
    int taken = 0;
    for (const nanoseconds end = now + 1s; now < end; now += 1ms)
      taken += offer(job(64ms), 9, pace);
    return taken;
  };
  CHECK(taken_in_a_second({.threads = 1}) == doctest::Approx(1000).epsilon(0.02));
  CHECK(taken_in_a_second({.threads = 4}) == doctest::Approx(4000).epsilon(0.02));
  CHECK(taken_in_a_second({1, 8ms}) == doctest::Approx(500).epsilon(0.02));
}

TEST_CASE_FIXTURE(Forecasting, "forecast: an overload spares other limits, and ends") {
  run(job(1s), 32, 1ms, false, {});
  overload(job(64ms), 1ms);
  CHECK(offer(job(64ms), 100) == 5);
  CHECK(offer(job(64ms, 0, 0), 100) == 2);  // At high priority.
  CHECK(offer(job(1s), 100) == 100);
  now += 256ms;
  CHECK(offer(job(64ms), 100) == 100);
}

TEST_CASE_FIXTURE(Forecasting, "forecast: a new class does not flood an overloaded pool") {
  overload(job(64ms), 1ms);
  CHECK(offer(job(64ms, 1), 100) == 5);
}

TEST_CASE_FIXTURE(Forecasting, "forecast: a job with long left is shed only if that is booked") {
  overload(job(10s), 100ms);
  CHECK(offer(job(10s), 1000) == 101);
}

TEST_CASE_FIXTURE(Forecasting, "forecast: one job that hangs is not taken for the usual") {
  run(job(64ms), 16, 1ms, false, {});
  run(job(64ms), 1, 5s, true, 64ms);
  run(job(64ms), 15, 1ms, true, 64ms);
  CHECK(offer(job(64ms), 100) == 2);
  now += 10ms;
  CHECK(offer(job(64ms), 100) == 2);
}

TEST_CASE_FIXTURE(Forecasting, "forecast: light work is left alone while the pool keeps up") {
  CHECK(forecast.is_worth_booking(job(1s), {}, now));
  run(job(1s), 32, 10us, false, {});
  CHECK_FALSE(forecast.is_worth_booking(job(1s), {}, now));
  CHECK(forecast.is_worth_booking(job(1s), {1, 100ms}, now));
}

}  // namespace
}  // namespace test
