#include <doctest/doctest.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/bench/printed.hpp"
#include "tests/bench/run_main.hpp"

using namespace bulkhead::bench;
using doctest::Approx;
using test::prints;
using test::run_main;

namespace {

/// The calls of "steps" take 1 us, 2 us and so on.
Suite stepping_suite() {
  Suite suite;
  suite.add("steps", [](Run& run) {
    const auto step = [calls = 0](Call& call) mutable {
      call.set_time(std::chrono::microseconds(++calls));
      call.count("hits", 2);
    };
    run.measure(step, {.warm_up = {}, .pin = false});
  });
  suite.add("=\"odd\",name", [](Run& run) { run.skip("not today"); });
  return suite;
}

}  // namespace

TEST_CASE("Google Benchmark's flags list and filter") {
  const auto listed = [](const std::string& filter) {
    return run_main(stepping_suite(), {"--benchmark_list_tests=true", "--benchmark_filter=none",
                                       "--benchmark_filter=" + filter, "--benchmark_color=auto",
                                       "--benchmark_counters_tabular", "--v=2"})
        .out;
  };
  CHECK(listed("all") == "steps\n=\"odd\",name\n");
  CHECK(listed("-odd|other") == "steps\n");
  const auto dry =
      run_main(stepping_suite(), {"--benchmark_list_tests=false", "--benchmark_dry_run"});
  CHECK(prints(dry.out, "1.000 us (manual)"));
}

TEST_CASE("Google Benchmark's flags set the repetitions, their aggregates and the unit") {
  const test::Scratch scratch;
  const test::Outcome outcome = run_main(
      stepping_suite(),
      {"--benchmark_min_time=2x", "--benchmark_repetitions=3", "--benchmark_time_unit=us",
       "--benchmark_format=json", "--benchmark_display_aggregates_only=true",
       "--benchmark_context=commit=a=b,os=linux", "--benchmark_out=" + scratch.path + "/out"});
  const nlohmann::json shown = nlohmann::json::parse(outcome.out);
  CHECK(shown["context"]["commit"] == "a=b");
  CHECK(shown["context"]["os"] == "linux");
  CHECK(shown["benchmarks"].size() == 4);

  const nlohmann::json rows =
      nlohmann::json::parse(std::ifstream(scratch.path + "/out"))["benchmarks"];
  const std::vector<std::pair<std::string, double>> expected{
      {"steps", 1.5},        {"steps", 3.5},      {"steps", 5.5},       {"steps_mean", 3.5},
      {"steps_median", 3.5}, {"steps_stddev", 2}, {"steps_cv", 2 / 3.5}};
  REQUIRE(rows.size() == expected.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    CHECK(rows[i]["name"] == expected[i].first);
    CHECK(rows[i]["real_time"].get<double>() == Approx(expected[i].second));
  }
  CHECK(rows[0]["iterations"] == 2);
  CHECK(rows[0]["time_unit"] == "us");
}

TEST_CASE("CSV has Google Benchmark's columns, and keeps users' text as text") {
  const std::string csv =
      run_main(stepping_suite(), {"--benchmark_min_time=1x", "--benchmark_format=csv"}).out;
  CHECK(csv.starts_with(
      "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,"
      "error_occurred,error_message,\"threads\",\"cycles\",\"hits\""));
  CHECK(prints(csv, "\n\"steps\",1,1000.0,"));
  CHECK(prints(csv, "\n\"'=\"\"odd\"\",name\",,,,,,,,false,\"not today\""));
}
