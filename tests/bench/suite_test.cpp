#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>

#include "bulkhead/bench.hpp"
#include "tests/bench/fake_instruments.hpp"
#include "tests/bench/printed.hpp"
#include "tests/bench/run_main.hpp"
#include "tests/support/skip.hpp"

using namespace bulkhead::bench;
using bulkhead::UsageError;
using doctest::Approx;
using nlohmann::json;
using test::Outcome;
using test::prints;
using test::run_main;
using test::Scratch;
using Names = std::vector<std::string>;

namespace {

constexpr const char* odd_name = "a \"b\" \\ \n\x1b[2J \xff\x9b é";
constexpr const char* odd_name_as_utf8 = "a \"b\" \\ \n\x1b[2J \uFFFD\uFFFD é";

Suite small_suite() {
  Suite suite;
  suite.set_context("commit", "abc");
  suite.add("one", [](Run& run) { run.measure([] {}); });
  suite.sweep("pair", {1, 20}, [](Run& run, auto) { run.compare({{"a", [] {}}, {"b", [] {}}}); });
  suite.add("serve", [](Run& run) { run.measure_latency([] {}); });
  return suite;
}

Report odd_report(double ns) {
  test::FakeInstruments machine;
  Report report{.context = {{"date", odd_name}}};
  const auto counting = [&](Call& call) {
    machine.work(ns);
    call.count("real_time", 7);
    call.count(odd_name, 2);
  };
  report.measurements.push_back(machine.measure(counting, {.items = 3}));
  report.measurements[0].name = odd_name;
  const double never = std::numeric_limits<double>::infinity();
  report.latencies.push_back({.name = "serve", .p50_ns = ns, .max_ns = never});
  report.failures.push_back({"broken", odd_name});
  return report;
}

}  // namespace

TEST_CASE("a sweep names its values, and a filter runs only what it matches") {
  Suite suite;
  std::vector<std::int64_t> ran;
  suite.sweep("n", powers(1, 150, 10), [&](Run&, std::int64_t n) { ran.push_back(n); });
  suite.sweep("load", std::vector{0.25}, [](Run&, double) {});
  suite.sweep("shape", Names{"flat"}, [](Run&, const std::string&) {});
  CHECK(suite.list() == Names{"n/1", "n/10", "n/100", "n/150", "load/0.25", "shape/flat"});
  suite.run({.filter = "^n/10+$"});
  CHECK(ran == std::vector<std::int64_t>{10, 100});
  CHECK_THROWS_AS(suite.add("n/1", [](Run&) {}), UsageError);
  CHECK_THROWS_AS(powers(0, 8), UsageError);
  CHECK(powers(1, std::numeric_limits<std::int64_t>::max()).size() == 64);
}

TEST_CASE("a benchmark that throws loses its results, and the others still run") {
  Suite suite;
  int calls = 0;
  suite.add("wrong", [](Run& run) {
    run.compare({{"a", [] {}}, {"b", [] {}}});
    throw std::runtime_error("bad answer");
  });
  suite.add("twice", [](Run& run) { run.measure([] {}), run.measure([] {}); });
  suite.add("right", [&](Run& run) { run.measure("label", [&] { ++calls; }); });
  const Report report = suite.run({.smoke = true});
  REQUIRE(report.measurements.size() == 1);
  CHECK(report.measurements[0].name == "right/label");
  CHECK(calls == 1);
  CHECK(report.ratios.empty());
  CHECK(prints(report, "FAILED wrong: bad answer"));
  CHECK(prints(report, "\"twice\" is measured twice"));
  CHECK(run_main(suite, {"--smoke"}).status == 1);
}

TEST_CASE("a benchmark that skips or returns early is reported, and is no failure") {
  Suite suite;
  suite.add("device", [](Run& run) {
    run.measure("emulated", [] {});
    try {
      run.skip("no GPU");
    } catch (const std::exception&) {
      FAIL("a benchmark's own handler caught the skip");
    }
  });
  suite.add("early", [](Run&) {});
  const Report report = suite.run({.smoke = true});
  CHECK(report.measurements.size() == 1);
  CHECK(prints(report, "skipped device: no GPU"));
  CHECK(prints(report, "skipped early: returned without measuring"));
  const Outcome outcome = run_main(suite, {"--smoke", "--json=-"});
  CHECK(outcome.status == 0);
  CHECK(json::parse(outcome.out)["skips"][0]["reason"] == "no GPU");
}

TEST_CASE("the command line lists, filters, shows progress and writes JSON") {
  const Suite suite = small_suite();
  CHECK(run_main(suite, {"--list", "--filter", "pair"}).out == "pair/1\npair/20\n");

  const Outcome piped = run_main(suite, {"--smoke", "--json", "-"});
  CHECK(piped.err == "[1/4] one\n[2/4] pair/1\n[3/4] pair/20\n[4/4] serve\n");
  const json document = json::parse(piped.out);
  CHECK(document["context"]["commit"] == "abc");
  CHECK(document["ratios"][1]["baseline"] == "pair/20/a");
  CHECK(document["latencies"][0]["completed"] == 1);

  const Scratch scratch;
  const std::string path = scratch.path + "/out.json", flag = "--benchmark_out=" + path;
  const Outcome saved = run_main(suite, {"--benchmark_filter=one", "--rounds=3", "--quiet", flag});
  CHECK(saved.status == 0);
  CHECK(saved.err.empty());
  CHECK(prints(saved.out, "process CPU"));
  CHECK(json::parse(std::ifstream(path))["benchmarks"].back()["rounds"] == 3);
}

TEST_CASE("a bad command line is explained before anything runs") {
  const Scratch scratch;
  const std::string unwritable = "--json=" + scratch.path + "/missing/out.json";
  const std::map<std::string, std::string> explanations = {
      {"--filter=(", "not a regular expression"},
      {"--filter=nothing", "no benchmark matches"},
      {"--rounds=0", "--rounds"},
      {"--time=-1", "--time"},
      {"--time=nan", "--time"},
      {"--fast", "--fast"},
      {"--benchmark_min_time=1.5x", "100x"},
      {"--benchmark_min_time=fast", "number of seconds"},
      {"--benchmark_format=xml", "xml"},
      {"--benchmark_context=commit", "key=value"},
      {"--fail-if-slower=5%", "needs --baseline"},
      {"--fail-if-slower=0.05", "such as 5%"},
      {"--fail-if-slower=-5%", "such as 5%"},
      {unwritable, "No such file"}};
  for (const auto& [flag, explanation] : explanations) {
    const Outcome outcome = run_main(small_suite(), {flag});
    REQUIRE(outcome.err.starts_with("error: "));
    CHECK(prints(outcome.err, explanation));
    CHECK(outcome.status == 2);
  }
}

TEST_CASE("users' text stays text, and replaces none of the format's keys") {
  const Report report = odd_report(1e5);
  CHECK(prints(report, "a \"b\" \\ \\x0a\\x1b[2J \uFFFD\uFFFD é"));
  for (const char* raw : {"\x1b", "\xff", "\x9b"}) CHECK(!prints(report, raw));

  std::stringstream text;
  write_json(text, report);
  const json document = json::parse(text);
  CHECK(document["context"]["bulkhead_format_version"] == 1);
  CHECK(document["context"]["compiler"] == Build{}.compiler);
  CHECK(document["context"]["user_date"] == odd_name_as_utf8);
  const json& first = document["benchmarks"][0];
  CHECK(first["name"] == odd_name_as_utf8);
  CHECK(first["real_time"].get<double>() == Approx(1e5));
  CHECK(first["items_per_second"].get<double>() == Approx(3e4));
  CHECK(first["cycle_source"] == "estimated");
  CHECK(first["user_real_time"] == 7);
  CHECK(first[odd_name_as_utf8] == 2);
}

TEST_CASE("Google Benchmark's compare.py reads the JSON") {
  const std::string script = "/usr/share/benchmark/compare.py";
  if (!std::filesystem::exists(script)) return test::skip("libbenchmark-tools is not installed");
  const Scratch scratch;
  for (const auto& [name, ns] : {std::pair{"/old.json", 1e5}, std::pair{"/new.json", 1.5e5}}) {
    std::ofstream file(scratch.path + name);
    write_json(file, odd_report(ns));
  }
  const std::string command = "cd '" + scratch.path + "' && /usr/bin/python3 -B " + script +
                              " -d diff.json benchmarks old.json new.json >/dev/null";
  REQUIRE(std::system(command.c_str()) == 0);

  std::map<std::string, json> rows;
  for (const json& row : json::parse(std::ifstream(scratch.path + "/diff.json"))) {
    rows[row["name"]] = row;
  }
  for (const char* name : {odd_name_as_utf8, "serve_p50", "OVERALL_GEOMEAN"}) {
    CHECK(rows.at(name)["measurements"][0]["time"].get<double>() == Approx(0.5));
  }
  CHECK(rows.at(odd_name_as_utf8)["utest"]["have_optimal_repetitions"] == true);
}
