#include <doctest/doctest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "bulkhead/bench.hpp"
#include "tests/bench/fake_instruments.hpp"
#include "tests/support/seed.hpp"

using namespace bulkhead::bench;
using namespace std::chrono_literals;
using doctest::Approx;

namespace {

std::vector<double> one_to(std::size_t n) {
  std::vector<double> values(n);
  std::iota(values.rbegin(), values.rend(), 1);
  return values;
}

/// Compares bodies on a machine with skewed jitter, a wandering speed, and long stalls.
Verdict noisy_verdict(double slowdown, std::size_t rounds, double tolerance,
                      std::mt19937_64& random) {
  test::FakeInstruments machine;
  std::normal_distribution<double> normal;
  double wander = 0;
  const auto taking = [&](double ns) {
    return [&, ns] {
      wander = 0.98 * wander + 0.02 * normal(random);
      const double stall = random() % 10 == 0 ? 20 * ns : 0;
      machine.work(ns * std::exp(wander + 0.03 * normal(random)) + stall);
    };
  };
  const Options options{.time = 0s,
                        .warm_up = 0s,
                        .min_rounds = rounds,
                        .batch = 1,
                        .tolerance = tolerance,
                        .seed = random()};
  return run_rounds(machine, {{"a", taking(1e5)}, {"b", taking(1e5 * slowdown)}}, options)
      .ratios.at(0)
      .verdict;
}

}  // namespace

TEST_CASE("a summary resists an outlier") {
  const Summary summary = summarize({4, 1, 1000, 3, 2, 5});
  CHECK(summary.median == 3.5);
  CHECK(summary.spread == 1.5);
  CHECK(summary.mean == Approx(1015.0 / 6));
  CHECK(summary.min == 1);
  CHECK(summary.max == 1000);
}

TEST_CASE("the median's interval has the ranks that the binomial distribution gives") {
  const auto check = [](std::size_t n, double low, double high, double confidence) {
    const Summary summary = summarize(one_to(n));
    CHECK(summary.low == low);
    CHECK(summary.high == high);
    CHECK(summary.confidence == Approx(confidence).epsilon(1e-4));
  };
  check(1, 1, 1, 0);
  check(5, 1, 5, 1 - 2.0 / 32);
  check(10, 2, 9, 1 - 22.0 / 1024);
  check(100, 40, 61, 0.9648);
  check(10'000, 4902, 5099, 0.9512);
}

TEST_CASE("the interval covers the true median of a skewed distribution") {
  std::mt19937_64 random(test::seed());
  std::exponential_distribution<double> skewed;
  int covered = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::vector<double> values(25);
    for (double& value : values) value = skewed(random);
    const Summary summary = summarize(values);
    covered += summary.low <= std::log(2) && std::log(2) <= summary.high;
  }
  // 95.67% is expected, and the bounds are six standard deviations from it.
  CHECK(covered > 4697);
  CHECK(covered < 4870);
}

TEST_CASE("a summary of nothing, or of NaN, is refused") {
  CHECK_THROWS_AS(summarize({}), bulkhead::UsageError);
  CHECK_THROWS_AS(summarize({1, std::nan("")}), bulkhead::UsageError);
  CHECK_THROWS_AS(summarize({1}, 95), bulkhead::UsageError);
}

TEST_CASE("A against itself is called different in under 1 run of 20, even with no tolerance") {
  std::mt19937_64 random(test::seed());
  for (const std::size_t rounds : {10, 100}) {
    int false_alarms = 0;
    for (int run = 0; run < 600; ++run) {
      const Verdict verdict = noisy_verdict(1, rounds, 0, random);
      false_alarms += verdict == Verdict::faster || verdict == Verdict::slower;
    }
    CHECK(false_alarms < 30);
  }
}

TEST_CASE("the verdict finds a real difference under noise, and claims no more than it knows") {
  std::mt19937_64 random(test::seed());
  CHECK(noisy_verdict(1.05, 500, 0.01, random) == Verdict::slower);
  CHECK(noisy_verdict(0.95, 500, 0.01, random) == Verdict::faster);
  CHECK(noisy_verdict(1.002, 10'000, 0.01, random) == Verdict::same);
  CHECK(noisy_verdict(100, 5, 0.01, random) == Verdict::unclear);
}

TEST_CASE("bodies that take no time compare as the same") {
  test::FakeInstruments machine;
  const Comparison result =
      run_rounds(machine, {{"a", machine.body_taking(0)}, {"b", machine.body_taking(0.01)}},
                 {.time = 0s, .warm_up = 0s, .batch = 8});
  CHECK(result.ratios.at(0).time.median == 1);
  CHECK(result.ratios.at(0).verdict == Verdict::same);
}
