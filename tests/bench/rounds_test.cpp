#include <doctest/doctest.h>

#include <algorithm>
#include <limits>
#include <memory>

#include "bulkhead/bench.hpp"
#include "tests/bench/fake_instruments.hpp"
#include "tests/bench/printed.hpp"
#include "tests/support/skip.hpp"

using namespace bulkhead::bench;
using namespace std::chrono_literals;
using bulkhead::UsageError;
using doctest::Approx;
using test::FakeInstruments;
using test::prints;

TEST_CASE("time, ticks, cycles and rates follow from the clocks, less their overhead") {
  FakeInstruments machine;
  const Measurement result =
      machine.measure(machine.body_taking(10), {.batch = 13, .items = 4, .bytes = 32});
  CHECK(result.wall_ns == Approx(10));
  CHECK(result.cpu_ns == Approx(10));
  CHECK(result.ticks == Approx(20));
  CHECK(result.cycles == Approx(30));
  CHECK(result.calls_per_second == Approx(1e8));
  CHECK(result.items_per_second == Approx(4e8));
  CHECK(result.bytes_per_second == Approx(32e8));
  CHECK(result.notes.empty());
}

TEST_CASE("a batch just fills the batch time") {
  FakeInstruments machine;
  CHECK(machine.measure(machine.body_taking(1000), {.batch_time = 100us}).batch == 100);
  CHECK(machine.measure(machine.body_taking(1e9)).batch == 1);
}

TEST_CASE("a slow first call affects neither the batch nor the result") {
  FakeInstruments machine;
  double next_ns = 1e9;
  const Measurement result = machine.measure([&] { machine.work(std::exchange(next_ns, 1000)); });
  CHECK(result.batch == 50);
  CHECK(result.wall_summary.max == Approx(1000));
}

TEST_CASE("a cost that jumps after the warm-up does not hold up the run") {
  FakeInstruments machine;
  int slow_calls = 0;
  const auto fills_up = [&] {
    const bool is_full = machine.time_ns > 1.1e6;
    slow_calls += is_full;
    machine.work(is_full ? 20'000 : 0.25);
  };
  SUBCASE("the time runs out") {
    const Measurement result = machine.measure(fills_up, {.time = 50ms, .warm_up = 1ms});
    CHECK(slow_calls <= 12'500);
    CHECK(prints(result, "the cost of a call may have jumped"));
    CHECK(result.spoiled);
  }
  SUBCASE("more rounds are owed") {
    const Measurement result = machine.measure(fills_up, {.warm_up = 1ms, .min_rounds = 500});
    CHECK(slow_calls < 30'000);
    CHECK(result.batch == 3);
    CHECK(result.wall_ns == Approx(20'000));
    CHECK(prints(result, "the batch was cut from 12500"));
  }
}

TEST_CASE("calls during the warm-up are not reported") {
  FakeInstruments machine;
  const auto warming = [&] { machine.work(machine.time_ns < 45e6 ? 9000 : 1000); };
  CHECK(machine.measure(warming, {.warm_up = 50ms}).wall_summary.max == Approx(1000));
}

TEST_CASE("rounds fill the time, within their bounds") {
  FakeInstruments machine;
  const auto rounds = [&](const Options& options) {
    return machine.measure(machine.body_taking(1e6), options).samples.size();
  };
  CHECK(rounds({.time = 50ms}) == 50);
  CHECK(rounds({.time = 1ms}) == 10);
  CHECK(rounds({.time = std::chrono::hours::max(), .max_rounds = 20}) == 20);
}

TEST_CASE("estimated cycles hold still while the core changes speed") {
  FakeInstruments machine;
  const Measurement result = machine.measure([&] {
    machine.core_ghz = machine.time_ns < 60e6 ? 2 : 4;
    machine.work(6000 / machine.core_ghz);
  });
  CHECK(result.cycle_summary.low == Approx(6000));
  CHECK(result.cycle_summary.high == Approx(6000));
  CHECK(result.spoiled);
  CHECK(prints(result, "drifted: the time changed by -50%"));
}

TEST_CASE("set-up and tear-down are not timed, and each call gets its own input") {
  FakeInstruments machine;
  struct SlowDelete {
    void operator()(FakeInstruments* on) const { on->work(70'000); }
  };
  int made = 0, used = 0;
  const Measurement result = machine.measure(with_setup(
      [&] {
        machine.work(50'000);
        ++made;
        return std::unique_ptr<FakeInstruments, SlowDelete>(&machine);
      },
      [&](auto& input) {
        input->work(7);
        used += made == used + 1;
      }));
  CHECK(result.wall_ns == Approx(7));
  CHECK(result.cpu_ns == Approx(7));
  CHECK(used == made);
  CHECK(result.batch <= 16);
}

TEST_CASE("a body can pause the clocks and count") {
  FakeInstruments machine;
  const Measurement result = machine.measure([&](Call& call) {
    machine.work(100);
    call.count("steals", 2);
    call.pause();
    machine.work(5000);
    call.resume();
    machine.work(20);
    call.pause();
    call.count("steals");
    machine.work(5000);
  });
  CHECK(result.wall_ns == Approx(120));
  CHECK(result.counters.at("steals") == Approx(3));
}

TEST_CASE("a body that only counts does not read the clocks on each call") {
  FakeInstruments machine;
  const auto counting = [&](Call& call) {
    machine.work(2);
    call.count(std::string("odd"), 3);
    call.count_rate("odd", 4);
  };
  const Measurement result =
      machine.measure(counting, {.time = 0s, .warm_up = 0s, .batch = 10'000});
  CHECK(machine.time_ns < 1.1 * 11 * 20'000);
  CHECK(result.wall_ns == Approx(2));
  CHECK(result.counters.at("odd") == Approx(3));
  CHECK(result.rates.at("odd") == Approx(2e9));
  CHECK(prints(result, "odd=3.000 odd=2.000G/s"));
  CHECK(!result.allocations);
}

TEST_CASE("a const variable that keep cannot hide is pointed out") {
#ifdef __OPTIMIZE__
  FakeInstruments machine;
  const auto with_const = [&] {
    const std::uint64_t divisor = 7;
    keep(divisor);
    machine.work(1e6);
  };
  const auto without = [&] {
    std::uint64_t divisor = 7;
    keep(divisor);
    machine.work(1e6);
  };
  const Comparison result = run_rounds(machine, {{"const", with_const}, {"plain", without}}, {});
  CHECK(prints(result["const"], "drop the const"));
  CHECK(result["plain"].notes.empty());
#else
  test::skip("an unoptimised build folds no constants");
#endif
}

TEST_CASE("the calls of several threads add up in the rates") {
  FakeInstruments machine;
  const auto loop = [&](Call& call, std::size_t calls) {
    call.resume();
    machine.work(1000 * static_cast<double>(calls));
    machine.usage.others_cpu_ns += 1000 * static_cast<double>(calls);
    call.pause();
  };
  const Measurement result = machine.measure(Body::from_loop(loop, 4), {.items = 2});
  CHECK(result.threads == 4);
  CHECK(result.batch == 2000);
  CHECK(result.wall_ns == Approx(1000));
  CHECK(result.cpu_ns == Approx(500));
  CHECK(result.items_per_second == Approx(8e6));
  CHECK(!machine.pinned_to);
  CHECK(prints(result, "the threads ran for 50% of the time"));
}

TEST_CASE("manual time replaces wall time, and is labelled") {
  FakeInstruments machine;
  const Measurement result = machine.measure([&](Call& call) {
    machine.work(50'000);
    call.set_time(2us);
  });
  CHECK(result.wall_ns == Approx(2000));
  CHECK(result.cpu_ns == Approx(50'000));
  CHECK(result.calls_per_second == Approx(500'000));
  CHECK(prints(result, "2.000 us (manual)"));
}

TEST_CASE("chain feeds each result to the next call, across batches") {
  FakeInstruments machine;
  int last = 0;
  machine.measure(chain(0, [&](int n) { return last = n + 1; }),
                  {.time = 0s, .warm_up = 0s, .batch = 11, .pin = false});
  CHECK(last == 110);
}

TEST_CASE("parallel work is rated by wall time, adds up CPU time and is not pinned") {
  FakeInstruments machine;
  machine.has_counters = true;
  const auto four_threads = [&] {
    machine.time_ns += 50e6;
    machine.usage.others_cpu_ns += 4 * 50e6;
  };
  const Measurement result = machine.measure(four_threads, {.items = 4});
  CHECK(result.wall_ns == Approx(50e6));
  CHECK(result.cpu_ns == Approx(200e6));
  CHECK(result.items_per_second == Approx(80));
  CHECK(!machine.pinned_to);
  CHECK(result.cycle_source == CycleSource::estimated);
  CHECK(prints(result, "they count one thread"));
}

TEST_CASE("cycles are called counted only when they were") {
  FakeInstruments machine;
  SUBCASE("counted") {
    machine.has_counters = true;
    const Measurement result = machine.measure(machine.body_taking(100));
    CHECK(prints(result, "400.0 counted"));
    CHECK(result.instructions.value_or(0) == Approx(800));
    CHECK(result.branch_misses.value_or(0) == Approx(10));
    CHECK(!result.cache_misses);
  }
  SUBCASE("refused") {
    const Measurement result = machine.measure(machine.body_taking(100));
    CHECK(prints(result, "300.0 estimated"));
    CHECK(prints(result, "perf events refused by the test"));
    CHECK(!prints(result, "instructions"));
  }
  SUBCASE("lost midway") {
    machine.has_counters = true;
    const Measurement result = machine.measure([&] {
      machine.counters_running = machine.time_ns < 90e6;
      machine.work(100);
    });
    CHECK(prints(result, "300.0 estimated"));
    CHECK(prints(result, "did not run throughout"));
  }
}

TEST_CASE("the thread is pinned where it is, and a refusal is a note") {
  FakeInstruments machine;
  CHECK(!machine.measure(machine.body_taking(1e4), {.pin = false}).pinned_cpu);
  CHECK(machine.measure(machine.body_taking(1e4)).pinned_cpu == 5);
  CHECK(machine.measure(machine.body_taking(1e4), {.cpu = 2}).pinned_cpu == 2);
  machine.agreed_cpu = 3;
  CHECK(machine.measure(machine.body_taking(1e4)).pinned_cpu == 3);
  machine.pin_refusal = "not here";
  const Measurement result = machine.measure(machine.body_taking(1e4));
  CHECK(!result.pinned_cpu);
  CHECK(prints(result, "pinning was refused: not here"));
}

TEST_CASE("rare preemption is shrugged off; constant preemption or migration spoils a run") {
  FakeInstruments machine;
  const auto preempted_every = [&](int period) {
    return machine.measure([&, calls = 0]() mutable {
      const bool preempted = ++calls % period == 0;
      machine.where.preemptions += preempted;
      machine.work(preempted ? 3e6 : 1000);
    });
  };
  const Measurement rare = preempted_every(3000);
  CHECK(rare.wall_ns == Approx(1000));
  CHECK(!rare.spoiled);
  CHECK(prints(preempted_every(2), "preempted in 100% of the rounds"));

  const Measurement moved = machine.measure([&] { machine.work(1e6), ++machine.where.cpu; });
  CHECK(moved.spoiled);
  CHECK(prints(moved, "migrated"));
}

TEST_CASE("a rare cost that the median leaves out is noted") {
  FakeInstruments machine;
  int calls = 0;
  const Measurement result =
      machine.measure([&] { machine.work(++calls % 500 == 0 ? 1e6 : 1000); });
  CHECK(result.wall_ns == Approx(1000));
  CHECK(result.wall_summary.mean == Approx(3000).epsilon(0.05));
  CHECK(prints(result, "a few batches cost far more"));
}

TEST_CASE("every round runs each contender once, in a changing order") {
  FakeInstruments machine;
  std::string order;
  const auto contender = [&](char name, double ns) {
    return Contender{{name}, [&, name, ns] { order += name, machine.work(ns); }};
  };
  const Comparison result =
      run_rounds(machine, {contender('a', 100), contender('b', 50), contender('c', 300)},
                 {.time = 0s, .warm_up = 0s, .min_rounds = 30, .batch = 1, .pin = false});
  REQUIRE(order.size() == 90);
  std::map<std::string, int> orders;
  for (std::size_t i = 0; i < order.size(); i += 3) ++orders[order.substr(i, 3)];
  CHECK(orders.size() > 3);
  for (const auto& seen : orders)
    CHECK(std::ranges::is_permutation(seen.first, std::string("abc")));

  CHECK(result["c"].wall_ns == Approx(300));
  CHECK(result.ratios.at(0).time.median == Approx(0.5));
  CHECK(prints(result, "2.00x faster"));
  CHECK(prints(result, "3.00x slower"));
  CHECK(ratio(result["c"], result["b"]).time.median == Approx(6));
  CHECK_THROWS_AS(result["d"], UsageError);
}

TEST_CASE("misuse of a measurement is refused") {
  FakeInstruments machine;
  const Body body = machine.body_taking(1e6);
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  for (const Options& options : {Options{.time = -1s}, Options{.min_rounds = 0}, Options{.cpu = -1},
                                 Options{.items = nan}, Options{.tolerance = -1}}) {
    CHECK_THROWS_AS(machine.measure(body, options), UsageError);
  }
  CHECK_THROWS_AS(run_rounds(machine, {}, {}), UsageError);
  CHECK_THROWS_AS(run_rounds(machine, {{"a", body}, {"a", body}}, {}), UsageError);
  CHECK_THROWS_AS(machine.measure([](Call& call) { call.set_time(-1s); }), UsageError);
  CHECK_THROWS_AS(machine.measure([&](Call& call) { call.count("n", nan); }), UsageError);
  CHECK_THROWS_AS(machine.measure(Body::from_loop([](Call&, std::size_t) {})), UsageError);
  const auto sometimes_manual = [&, calls = 0](Call& call) mutable {
    machine.work(1e6);
    if (++calls % 2 == 0) call.set_time(1ms);
  };
  CHECK_THROWS_AS(machine.measure(sometimes_manual), UsageError);
}
