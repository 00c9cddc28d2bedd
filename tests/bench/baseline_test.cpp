#include <doctest/doctest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <regex>

#include "bench/harness/baseline.hpp"
#include "bench/harness/changes.hpp"
#include "runtime/base/small_file.hpp"
#include "tests/bench/printed.hpp"
#include "tests/bench/run_main.hpp"
#include "tests/support/seed.hpp"

using namespace bulkhead::bench;
using bulkhead::detail::PairedResults;
using bulkhead::detail::SavedResults;
using doctest::Approx;
using test::prints;

namespace {

using Costs = std::map<std::string, double>;

Suite suite_costing(const Costs& costs) {
  Suite suite;
  for (const auto& cost : costs) {
    suite.add(cost.first, [ns = cost.second](Run& run) { test::measure_as(run, ns); });
  }
  return suite;
}

/// Starts with a baseline in which "a" and "b (x)" each take 1 us.
struct BaselineFile {
  test::Scratch scratch;
  std::string path = scratch.path + "/baseline.json";

  BaselineFile() {
    REQUIRE(
        test::run_main(suite_costing({{"a", 1000}, {"b (x)", 1000}}), {"--json", path}).status ==
        0);
  }

  test::Outcome gate(const Suite& suite, std::vector<std::string> flags = {}) const {
    flags.insert(flags.end(), {"--baseline", path, "--fail-if-slower", "5%", "--quiet"});
    return test::run_main(suite, flags);
  }
};

SavedResults one_time(double ns) { return {.times = {{"a", ns, {ns}}}}; }

}  // namespace

TEST_CASE_FIXTURE(BaselineFile, "the gate fails on a slowdown beyond its limit, and only then") {
  const test::Outcome within = gate(suite_costing({{"a", 1040}, {"b (x)", 500}}));
  CHECK(within.status == 0);
  CHECK(within.err == "gate passed at 5%: 2 compared\n");
  CHECK(prints(within.out, "2.00x faster"));

  const Suite slower = suite_costing({{"a", 1000}, {"b (x)", 1100}});
  const test::Outcome beyond = gate(slower, {"--json=-"});
  CHECK(beyond.status == 1);
  CHECK(beyond.err == "gate FAILED at 5%: 2 compared; 1 slower (\"b (x)\")\n");
  const nlohmann::json change = nlohmann::json::parse(beyond.out)["changes"][1];
  CHECK(change["verdict"] == "slower");
  CHECK(change["time"]["median"].get<double>() == Approx(1.1));

  const test::Outcome shown = test::run_main(slower, {"--baseline", path});
  CHECK(shown.status == 0);
  CHECK(prints(shown.out, "1.10x slower"));
}

TEST_CASE_FIXTURE(BaselineFile, "a slowdown that does not recur passes the gate") {
  Suite suite = suite_costing({{"a", 1000}});
  int runs = 0;
  suite.add("b (x)", [&](Run& run) { test::measure_as(run, ++runs == 1 ? 2000 : 1000); });
  CHECK(gate(suite).status == 0);
  CHECK(runs == 2);
}

TEST_CASE_FIXTURE(BaselineFile, "a benchmark that throws when it is run again fails the gate") {
  Suite suite = suite_costing({{"a", 1000}});
  int runs = 0;
  suite.add("b (x)", [&](Run& run) {
    if (++runs == 2) throw std::runtime_error("wrong answer");
    test::measure_as(run, runs == 1 ? 2000 : 1000);
  });
  const test::Outcome outcome = gate(suite);
  CHECK(outcome.status == 1);
  CHECK(prints(outcome.out, "wrong answer"));
}

TEST_CASE_FIXTURE(BaselineFile, "a flag that lacks its value does not turn the gate off") {
  const Suite slower = suite_costing({{"a", 2000}, {"b (x)", 1000}});
  const auto status_after = [&](const std::string& flag) {
    return test::run_main(slower, {"--baseline", path, flag, "--fail-if-slower=5%"}).status;
  };
  CHECK(status_after("--json=") == 1);
  CHECK(status_after("--benchmark_filter=") == 1);
  CHECK(status_after("--json") == 2);
  CHECK(status_after("--chart=") == 2);
}

TEST_CASE_FIXTURE(BaselineFile, "a filter finds the labelled results of a removed benchmark") {
  REQUIRE(
      test::run_main(suite_costing({{"a", 1000}, {"b/x_p50", 1000}}), {"--json", path}).status ==
      0);
  CHECK(gate(suite_costing({{"a", 1000}}), {"--filter=^(a|b)$"}).status == 1);
  CHECK(gate(suite_costing({{"a", 1000}}), {"--filter=^a$"}).status == 0);
}

TEST_CASE("requests that hang in only some processes are a regression") {
  std::vector<PairedResults> pairs(8, {one_time(1000), one_time(1000)});
  pairs[3].current.times[0].hung = true;
  CHECK(paired_changes(pairs, 0.05).at(0).verdict == Verdict::slower);
}

TEST_CASE("a service that fails more of its requests does not pass the gate") {
  const auto failing_in_100 = [](std::size_t failed, double ns) {
    Report report;
    report.latencies.push_back({.name = "a",
                                .p50_ns = ns,
                                .completed = 100 - failed,
                                .failed = failed,
                                .sorted_ns = std::vector(100 - failed, ns)});
    return bulkhead::detail::results_of(report);
  };
  const auto change_to = [&](std::size_t failed) {
    return bulkhead::detail::unpaired_changes(failing_in_100(2, 1000), failing_in_100(failed, 500),
                                              0.05)
        .at(0);
  };
  CHECK(change_to(6).verdict == Verdict::faster);
  CHECK(change_to(8).verdict == Verdict::slower);
  CHECK(change_to(100).verdict == Verdict::slower);
  CHECK(prints(Report{.changes = {change_to(8)}}, "requests fail"));
}

TEST_CASE("a longer time is not cut short by the limit on rounds") {
  Suite suite;
  suite.add("a", [](Run& run) {
    run.measure([] {}, {.time = std::chrono::hours(1),
                        .warm_up = {},
                        .min_rounds = 1,
                        .max_rounds = 5,
                        .batch = 1,
                        .pin = false});
  });
  CHECK(suite.run({.time = std::chrono::hours(3)}).measurements.at(0).samples.size() == 15);
}

TEST_CASE_FIXTURE(BaselineFile, "the gate does not pass over what it could not compare") {
  Suite suite = suite_costing({{"a", 1000}, {"c", 1000}});
  SUBCASE("removed") {}
  SUBCASE("skipped") {
    suite.add("b (x)", [](Run& run) { run.skip("no device"); });
  }
  const test::Outcome outcome = gate(suite);
  CHECK(outcome.status == 1);
  CHECK(prints(outcome.err, "1 new (\"c\"); 1 missing (\"b (x)\")"));
  CHECK(gate(suite, {"--allow-missing"}).status == 0);
  CHECK(gate(suite, {"--filter=a"}).status == 0);

  const test::Outcome nothing = gate(suite, {"--filter=c", "--allow-missing"});
  CHECK(nothing.status == 2);
  CHECK(prints(nothing.err, "nothing was compared"));
  CHECK(gate(suite, {"--smoke"}).status == 2);

  suite.add("d", [](Run&) { throw std::runtime_error("wrong answer"); });
  CHECK(gate(suite, {"--allow-missing"}).status == 1);
}

TEST_CASE_FIXTURE(BaselineFile, "a damaged baseline is refused before anything runs") {
  const std::string whole = bulkhead::detail::read_small_file(path);
  const std::map<std::string, std::string> explanations = {
      {"", "it is empty"},
      {whole.substr(0, whole.size() / 2), "parse error at line"},
      {"\xff\xfe{", "UTF-16"},
      {"[1]", "no array \"benchmarks\""},
      {R"({"benchmarks": []})", "holds no times"},
      {R"({"benchmarks": [{"name": "a", "time_unit": "ns"}]})", "real_time null"},
      {R"({"benchmarks": [{"name": "a", "real_time": -1, "time_unit": "ns"}]})", "real_time -1"},
      {R"({"benchmarks": [{"name": "a", "real_time": 1, "time_unit": "h"}]})", "time_unit \"h\""},
      {R"({"context": {"bulkhead_format_version": 2}, "benchmarks": []})", "format version 2"}};
  Suite suite;
  suite.add("a", [](Run&) { FAIL_CHECK("it ran"); });
  for (const auto& [text, explanation] : explanations) {
    std::ofstream(path) << text;
    const test::Outcome outcome = gate(suite);
    CHECK(outcome.status == 2);
    CHECK(prints(outcome.err, "baseline.json"));
    CHECK(prints(outcome.err, explanation));
  }
  std::filesystem::remove(path);
  CHECK(prints(gate(suite).err, "No such file"));
  CHECK(prints(test::run_main(suite, {"--baseline", ""}).err, "empty path"));
}

TEST_CASE_FIXTURE(BaselineFile, "a baseline saved on Windows reads the same") {
  const std::string text = bulkhead::detail::read_small_file(path);
  std::ofstream(path) << "\xef\xbb\xbf\r\n"
                      << std::regex_replace(text, std::regex("\n"), "\r\n\r\n");
  CHECK(gate(suite_costing({{"a", 1000}, {"b (x)", 1000}})).err ==
        "gate passed at 5%: 2 compared\n");
}

TEST_CASE_FIXTURE(BaselineFile, "Google Benchmark's own results serve as a baseline") {
  std::ofstream(path) << R"({"benchmarks": [
    {"name": "a", "run_type": "iteration", "real_time": 2, "time_unit": "us"},
    {"name": "b", "error_occurred": true, "real_time": 0, "time_unit": "ns"},
    {"name": "a_RMS", "run_type": "aggregate", "aggregate_name": "RMS", "rms": 0.1}]})";
  CHECK(gate(suite_costing({{"a", 2000}})).status == 0);
  CHECK(gate(suite_costing({{"a", 2200}})).status == 1);
}

// The first release wrote this file. Never write it anew.
TEST_CASE("a result file of format 1 opens whole as a baseline") {
  const std::string path = BENCH_TEST_FILES "/version-1.json";
  const SavedResults saved = bulkhead::detail::read_baseline(path);
  Costs costs;
  for (const auto& time : saved.times) costs[time.name] = 0;
  REQUIRE(costs == Costs{{"hash/throughput", 0},
                         {"hash/latency", 0},
                         {"search/8/linear", 0},
                         {"search/8/binary", 0},
                         {"serve_p50", 0}});
  const nlohmann::json rows = nlohmann::json::parse(std::ifstream(path))["benchmarks"];
  CHECK(saved.times[0].ns == rows[10]["real_time"].get<double>());
  CHECK(saved.times[0].repetitions.size() == 10);
  CHECK(bulkhead::detail::baseline_warnings(saved, {.optimized = false})
            .back()
            .ends_with("\"debug\""));

  const std::vector<std::string> flags{"--baseline", path, "--fail-if-slower=5%"};
  CHECK(test::run_main(suite_costing(costs), flags).status == 0);
  costs["search/8/binary"] = 1e6;
  CHECK(test::run_main(suite_costing(costs), flags).status == 1);
}

TEST_CASE("requests that begin to hang are a regression") {
  const auto verdict = [](bool hung_before) {
    Report before{.latencies = {{.name = "serve", .p50_ns = 1000}}}, now = before;
    before.latencies[0].unfinished = hung_before;
    now.latencies[0].unfinished = 1;
    using bulkhead::detail::results_of;
    return unpaired_changes(results_of(before), results_of(now), 0.05).at(0).verdict;
  };
  CHECK(verdict(false) == Verdict::slower);
  CHECK(verdict(true) == Verdict::same);
}

TEST_CASE("pairs of noisy processes tell a 10% regression from none") {
  std::mt19937_64 random(test::seed());
  std::lognormal_distribution<double> shared_noise(0, 0.5), own_noise(0, 0.03);
  const auto times_called_slower = [&](double slowdown) {
    int slower = 0;
    for (int trial = 0; trial < 100; ++trial) {
      std::vector<PairedResults> pairs;
      TimeChange change;
      do {
        const double ns = 1000 * shared_noise(random);
        pairs.push_back(
            {one_time(ns * own_noise(random)), one_time(ns * slowdown * own_noise(random))});
        change = paired_changes(pairs, 0.05).at(0);
      } while (pairs.size() < 30 && !bulkhead::detail::is_settled(change, 0.05));
      slower += change.verdict == Verdict::slower;
    }
    return slower;
  };
  CHECK(times_called_slower(1) <= 5);
  CHECK(times_called_slower(1.1) >= 95);
}

TEST_CASE("a difference below the timer's resolution is no regression") {
  CHECK(unpaired_changes(one_time(0.03), one_time(0.07), 0.05).at(0).verdict == Verdict::same);
}
