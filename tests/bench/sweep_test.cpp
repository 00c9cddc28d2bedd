#include <doctest/doctest.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <regex>

#include "runtime/base/small_file.hpp"
#include "tests/bench/printed.hpp"
#include "tests/bench/run_main.hpp"

using namespace bulkhead::bench;
using bulkhead::UsageError;
using doctest::Approx;
using test::prints;

namespace {

Suite two_curves() {
  Suite suite;
  suite.sweep("find", {10, 100, 1000}, [](Run& run, std::int64_t n) {
    test::measure_as(run, 5 * static_cast<double>(n), "scan");
    test::measure_as(run, 70, "hash");
  });
  suite.add("alone", [](Run& run) { test::measure_as(run, 1); });
  return suite;
}

/// The x and y of each point, in the order drawn.
std::vector<std::pair<double, double>> dots_in(const std::string& svg) {
  const std::regex dot(R"re(cx="([\d.]+)" cy="([\d.]+)")re");
  std::vector<std::pair<double, double>> dots;
  for (std::sregex_iterator each(svg.begin(), svg.end(), dot), end; each != end; ++each) {
    dots.emplace_back(std::stod((*each)[1]), std::stod((*each)[2]));
  }
  return dots;
}

}  // namespace

TEST_CASE("each complexity is recognised through an error of 5%") {
  const std::map<Complexity, double (*)(double)> shapes{
      {Complexity::constant, [](double) { return 1.0; }},
      {Complexity::log_n, [](double n) { return std::log2(n); }},
      {Complexity::n, [](double n) { return n; }},
      {Complexity::n_log_n, [](double n) { return n * std::log2(n); }},
      {Complexity::n_squared, [](double n) { return n * n; }},
      {Complexity::n_cubed, [](double n) { return n * n * n; }}};
  for (const auto& [complexity, shape] : shapes) {
    const Fit fit = fit_complexity(
        {{16, 3 * shape(16) / 1.05}, {256, 3 * shape(256)}, {4096, 3 * shape(4096) * 1.05}});
    CHECK(fit.complexity == complexity);
    CHECK(fit.coefficient_ns == Approx(3));
    CHECK(std::abs(fit.rms - 0.04) < 0.001);
  }
  CHECK(fit_complexity({{1, 1}, {10, 100}}, Complexity::n).rms > 1);
  CHECK_THROWS_AS(fit_complexity({{8, 1}}), UsageError);
  CHECK_THROWS_AS(fit_complexity({{0, 1}, {8, 1}}), UsageError);
}

TEST_CASE("a suite fits each curve of the sweeps that it was asked to") {
  Suite suite = two_curves();
  CHECK(!prints(suite.run(), "complexity"));
  CHECK_THROWS_AS(suite.fit("alone"), UsageError);
  suite.fit("find");
  const Report report = suite.run();
  REQUIRE(report.curves.size() == 2);
  CHECK(prints(report, "find/scan        O(N)     5.000 ns"));
  CHECK(report.curves[1].fit.value().complexity == Complexity::constant);
  CHECK(!suite.run({.filter = "1000"}).curves.at(0).fit);

  const nlohmann::json rows =
      nlohmann::json::parse(test::run_main(suite, {"--json=-"}).out)["benchmarks"];
  const nlohmann::json& big_o = rows[rows.size() - 4];
  CHECK(big_o["name"] == "find/scan_BigO");
  CHECK(big_o["big_o"] == "N");
  CHECK(big_o["real_coefficient"].get<double>() == Approx(5));
  CHECK(rows.back()["name"] == "find/hash_RMS");
  CHECK(prints(test::run_main(suite, {"--benchmark_format=csv"}).out, ",(1),"));
}

TEST_CASE("a chart draws each curve, on log scales if the range is wide") {
  const test::Scratch scratch;
  const std::string path = scratch.path + "/chart.svg";
  CHECK(prints(test::run_main(two_curves(), {"--chart", path, "--filter=alone"}).err, "sweep"));
  REQUIRE(test::run_main(two_curves(), {"--chart", path}).status == 0);
  const std::string svg = bulkhead::detail::read_small_file(path);
  CHECK(prints(svg, ">scan</text>"));
  const auto dots = dots_in(svg);
  REQUIRE(dots.size() == 6);
  CHECK(dots[1].first == Approx((dots[0].first + dots[2].first) / 2).epsilon(0.001));
  CHECK(dots[1].second == Approx((dots[0].second + dots[2].second) / 2).epsilon(0.001));
  CHECK(dots[2].second < dots[0].second);
  CHECK(dots[3].second == dots[5].second);
}

TEST_CASE("a chart takes strings, free bodies and any text") {
  Suite suite;
  suite.sweep("<b>&\x1b\xff\xef\xbf\xbf", std::vector<std::string>{"]]>", "z"},
              [](Run& run, const std::string&) { test::measure_as(run, 0); });
  std::ostringstream svg;
  write_chart(svg, suite.run());
  CHECK(prints(svg.str(), ">&lt;b&gt;&amp;\\x1b\uFFFD\uFFFD</text>"));
  CHECK(prints(svg.str(), ">]]&gt;</text>"));
  CHECK(dots_in(svg.str()).size() == 2);
  CHECK_THROWS_AS(write_chart(svg, {}), UsageError);
}
