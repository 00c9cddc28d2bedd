#include "bench/harness/saved_results.hpp"

#include <algorithm>
#include <map>
#include <sstream>
#include <stdexcept>

#include "bench/harness/json_rows.hpp"
#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

double real_time_ns(const Json& row, const std::string& name) {
  const Json time = row.value("real_time", Json()), unit = row.value("time_unit", Json());
  const auto unit_ns = unit.is_string() ? ns_in_unit(unit.get<std::string>()) : std::nullopt;
  if (!time.is_number() || time < 0 || !unit_ns) {
    throw std::invalid_argument("row " + in_quotes(name) + " has the real_time " + time.dump() +
                                " and the time_unit " + unit.dump() + ", which make no time");
  }
  return time.get<double>() * *unit_ns;
}

std::vector<GatedTime> gated_times(const Json& rows) {
  std::vector<GatedTime> times;
  std::map<std::string, std::size_t> places;
  std::map<std::string, double> medians;
  for (const Json& row : rows) {
    // Google Benchmark's marks on rows without a time. A counter of that name would be a number.
    if (row.value("error_occurred", Json()) == true || row.value("skipped", Json()) == true)
      continue;
    const std::string name = row.at("name"), aggregate = row.value("aggregate_name", "");
    if (!aggregate.empty() && aggregate != "median" && aggregate != "p50") continue;
    const std::string key = aggregate == "median" ? row.at("run_name").get<std::string>() : name;
    const auto [place, is_new] = places.try_emplace(key, times.size());
    if (is_new) times.push_back({key});
    const double ns = real_time_ns(row, name);
    if (aggregate == "median") {
      medians[key] = ns;
    } else {
      times[place->second].repetitions.push_back(ns);
    }
  }
  for (GatedTime& time : times) {
    const auto median = medians.find(time.name);
    time.ns = median != medians.end() ? median->second : bench::summarize(time.repetitions).median;
    if (time.repetitions.empty()) time.repetitions = {time.ns};
  }
  return times;
}

SavedResults results_in(const Json& document) {
  if (!document.contains("benchmarks") || !document["benchmarks"].is_array()) {
    throw std::invalid_argument("it has no array \"benchmarks\"");
  }
  const Json context = document.value("context", Json::object());
  const Json version = context.value("bulkhead_format_version", Json(1));
  if (!version.is_number() || version > json_format_version) {
    throw std::invalid_argument("it has format version " + version.dump() +
                                ", which this harness does not know");
  }
  SavedResults results{.times = gated_times(document["benchmarks"]),
                       .cpu_model = context.value("cpu_model", "")};
  // In Google Benchmark's own files, this describes the library and not the benchmarks.
  if (context.contains("bulkhead_format_version")) {
    results.build_type = context.value("library_build_type", "");
  }
  for (const Json& latency : document.value("latencies", Json::array())) {
    const std::string name = latency.at("name").get<std::string>() + "_p50";
    const double completed = latency.at("completed"), failed = latency.at("failed"),
                 unfinished = latency.at("unfinished");
    auto time = std::ranges::find(results.times, name, &GatedTime::name);
    if (time == results.times.end()) {
      if (failed == 0) continue;
      time = results.times.insert(time, {name, 0, {0}});  // Every request failed, so it has no row.
    }
    time->hung = unfinished > 0;
    if (failed > 0) time->failed_share = failed / (completed + failed + unfinished);
  }
  for (const Json& failure : document.value("failures", Json::array())) {
    results.failures.push_back({failure.at("name"), failure.at("message")});
  }
  return results;
}

}  // namespace

const GatedTime* SavedResults::find(const std::string& name) const {
  const auto found = std::ranges::find(times, name, &GatedTime::name);
  return found != times.end() ? &*found : nullptr;
}

SavedResults parse_results(std::string_view text, const std::string& source) {
  try {
    if (text.empty()) throw std::invalid_argument("it is empty");
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
      throw std::invalid_argument("it is UTF-16; save it as UTF-8");
    }
    return results_in(Json::parse(text));
  } catch (const std::exception& error) {
    throw UsageError(source + " is not a benchmark result in JSON: " + error.what());
  }
}

SavedResults results_of(const bench::Report& report) {
  std::ostringstream text;
  bench::write_json(text, report);
  return parse_results(text.str(), "this run's report");
}

}  // namespace bulkhead::detail
