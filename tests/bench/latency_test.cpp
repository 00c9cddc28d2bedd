#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <thread>

#include "bench/harness/open_loop.hpp"
#include "bulkhead/bench.hpp"
#include "tests/bench/printed.hpp"
#include "tests/support/seed.hpp"

using namespace bulkhead::bench;
using namespace std::chrono_literals;
using doctest::Approx;
using test::prints;

namespace {

/// Also plays an asynchronous system, which ends requests while the generator waits.
struct FakeClock final : bulkhead::detail::LoadClock {
  std::int64_t time = 1'000'000;
  std::multimap<std::int64_t, Request> due;

  std::int64_t now() noexcept override { return time; }
  void nap() override { wait_until(time + 1'000'000); }

  void wait_until(std::int64_t until) override {
    for (; !due.empty() && due.begin()->first <= until; due.erase(due.begin())) {
      time = due.begin()->first;
      due.begin()->second.done();
    }
    time = std::max(time, until);
  }
};

constexpr Load each_millisecond{.rate = 1000, .warm_up = 0s, .arrivals = Arrivals::even};

}  // namespace

TEST_CASE("a stall counts against every request that it held up") {
  const auto clock = std::make_shared<FakeClock>();
  int served = 0;
  const auto stall_once = [&] { clock->time += ++served == 500 ? 200'000'000 : 0; };
  const Latency result = run_open_loop(clock, stall_once, each_millisecond);
  CHECK(result.completed == 1000);
  CHECK(result.p50_ns == 0);
  CHECK(result.p90_ns == 100e6);
  CHECK(result.p99_ns == 190e6);
  CHECK(result.p999_ns == 199e6);
  CHECK(result.max_ns == 200e6);
  CHECK(prints(result, "late starts"));
}

TEST_CASE("asynchronous requests overlap, and the last ones are awaited") {
  const auto clock = std::make_shared<FakeClock>();
  const auto end_later = [&](Request request) {
    clock->due.emplace(clock->time + 50'000'000, std::move(request));
  };
  const Latency result = run_open_loop(clock, end_later, each_millisecond);
  CHECK(result.completed == 1000);
  CHECK(result.percentile_ns(0) == 50e6);
  CHECK(result.max_ns == 50e6);
  CHECK(result.notes.empty());
}

TEST_CASE("requests of the warm-up are sent but not reported") {
  const auto clock = std::make_shared<FakeClock>();
  Load load = each_millisecond;
  load.warm_up = 100ms;
  int served = 0;
  const Latency result =
      run_open_loop(clock, [&] { clock->time += ++served <= 100 ? 900 : 7; }, load);
  CHECK(served == 1100);
  CHECK(result.completed == 1000);
  CHECK(result.max_ns == 7);
}

TEST_CASE("lost and failed requests are counted, and the first ending stands") {
  std::optional<Request> straggler;
  const auto unreliable = [&](const Request& request) {
    if (request.index() % 20 == 0) {
      straggler = request;
      return;
    }
    if (request.index() % 20 == 1) request.fail();
    request.done();
  };
  const Latency result = run_open_loop(std::make_shared<FakeClock>(), unreliable, each_millisecond);
  CHECK(result.completed == 900);
  CHECK(result.failed == 50);
  CHECK(result.unfinished == 50);
  CHECK(result.p90_ns == 0);
  CHECK(std::isinf(result.p99_ns));
  straggler->done();
}

TEST_CASE("percentiles of hung requests are shown as lower bounds") {
  const auto hang_at_the_end = [](const Request& request) {
    if (request.index() < 950) request.done();
  };
  Latency result = run_open_loop(std::make_shared<FakeClock>(), hang_at_the_end, each_millisecond);
  result.name = "serve";
  // The run gives up after 6 s, and the hung requests arrived from 950 to 999 ms.
  CHECK(result.lower_bound_ns(90) == 0);
  CHECK(result.lower_bound_ns(99) == 5040e6);
  CHECK(prints(result, "≥ 5.050 s"));

  std::stringstream text;
  write_json(text, {.latencies = {result}});
  const nlohmann::json document = nlohmann::json::parse(text), &rows = document["benchmarks"];
  REQUIRE(rows.size() == 5);
  CHECK(!rows[1].contains("lower_bound"));
  CHECK(rows[4]["name"] == "serve_max");
  CHECK(rows[4]["real_time"] == 5050e6);
  CHECK(rows[4]["lower_bound"] == true);
  CHECK(document["latencies"][0]["max_ns"].is_null());
}

TEST_CASE("an overloaded service is given up on after the drain time") {
  const auto clock = std::make_shared<FakeClock>();
  const Latency result =
      run_open_loop(clock, [&] { clock->time += 1'000'000'000; }, each_millisecond);
  CHECK(result.completed == 7);
  CHECK(result.unfinished == 993);
  CHECK(result.completed_per_second == Approx(1));
  CHECK(prints(result, "did not keep up"));
}

TEST_CASE("Poisson arrivals queue as theory says") {
  // With a fixed service time s at half load, the mean wait in the queue is s / 2.
  const auto clock = std::make_shared<FakeClock>();
  const Latency result = run_open_loop(clock, [&] { clock->time += 5000; },
                                       {.rate = 100'000, .time = 2s, .seed = test::seed()});
  CHECK(result.offered_per_second == Approx(100'000).epsilon(0.02));
  CHECK(summarize(result.sorted_ns).mean == Approx(7500).epsilon(0.04));
}

TEST_CASE("requests may end on other threads") {
  std::vector<std::jthread> threads;
  const Latency result = measure_latency(
      [&](Request request) {
        threads.emplace_back([request = std::move(request)] { request.done(); });
      },
      {.rate = 10'000,
       .time = 2ms,
       .warm_up = 0s,
       .drain = bulkhead::Duration::never(),
       .arrivals = Arrivals::even});
  CHECK(result.completed == 20);
  CHECK(result.percentile_ns(0) > 0);
}

TEST_CASE("an impossible load is refused") {
  for (const Load& load :
       {Load{.rate = 0}, Load{.rate = std::nan("")}, Load{.rate = 1e12}, Load{.time = 0s},
        Load{.time = std::chrono::hours::max()}, Load{.drain = -1s}}) {
    CHECK_THROWS_AS(measure_latency([] {}, load), bulkhead::UsageError);
  }
  CHECK_THROWS_AS(Latency{}.percentile_ns(101), bulkhead::UsageError);
}
