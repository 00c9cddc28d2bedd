#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ostream>

#include "bench/harness/host.hpp"
#include "bench/harness/instruments.hpp"
#include "bench/harness/output.hpp"

namespace bulkhead::bench {
namespace {

using Json = nlohmann::ordered_json;

/// Goes up when a key of ours changes its meaning or goes away.
constexpr int format_version = 1;

/// Users' keys sit beside the format's own, and must not replace one.
void add_user_key(Json& object, std::string_view name, Json value) {
  std::string key = detail::valid_utf8(name);
  const auto reserved = {"label", "aggregate_name", "repetition_index", "error_occurred"};
  while (object.contains(key) || std::ranges::count(reserved, key) != 0) key.insert(0, "user_");
  object[key] = std::move(value);
}

Json context(const Report& report) {
  const detail::Host host = detail::describe_host();
  Json caches = Json::array();
  for (const detail::HostCache& cache : host.caches) {
    caches.push_back({{"type", cache.type},
                      {"level", cache.level},
                      {"size", cache.bytes},
                      {"num_sharing", cache.cpus_sharing}});
  }
  Json context = {{"bulkhead_format_version", format_version},
                  {"date", host.date},
                  {"host_name", host.name},
                  {"executable", host.executable},
                  {"num_cpus", host.cpus},
                  {"mhz_per_cpu", std::lround(host.cpu_mhz)},
                  {"cpu_scaling_enabled", !host.governor.empty() && host.governor != "performance"},
                  {"caches", caches},
                  {"load_avg", host.load_average},
                  {"library_build_type", report.build.optimized ? "release" : "debug"},
                  {"cpu_model", host.cpu_model},
                  {"architecture", host.architecture},
                  {"kernel", host.kernel},
                  {"compiler", report.build.compiler},
                  {"ticks_per_ns", detail::timer_ticks_per_ns()}};
  for (const auto& [key, value] : report.context) add_user_key(context, key, value);
  return context;
}

Json to_json(const Summary& summary) {
  return {{"median", summary.median}, {"low", summary.low},
          {"high", summary.high},     {"confidence", summary.confidence},
          {"spread", summary.spread}, {"mean", summary.mean},
          {"min", summary.min},       {"max", summary.max}};
}

Json row(const std::string& name, std::size_t family, std::size_t repetitions,
         std::size_t iterations, double wall_ns, double cpu_ns) {
  return {{"name", name},       {"family_index", family},   {"per_family_instance_index", 0},
          {"run_name", name},   {"run_type", "iteration"},  {"repetitions", repetitions},
          {"threads", 1},       {"iterations", iterations}, {"real_time", wall_ns},
          {"cpu_time", cpu_ns}, {"time_unit", "ns"}};
}

Sample median_of_rounds(const std::vector<Sample>& samples, std::size_t first, std::size_t last) {
  const auto median = [&](double Sample::* figure) {
    std::vector<double> values;
    for (std::size_t i = first; i < last; ++i) values.push_back(samples[i].*figure);
    return summarize(std::move(values)).median;
  };
  return {median(&Sample::wall_ns), median(&Sample::cpu_ns), median(&Sample::cycles)};
}

Json measurement_row(const Measurement& result, std::size_t family, std::size_t repetitions,
                     std::size_t iterations, const Sample& figures) {
  Json json = row(result.name, family, repetitions, iterations, figures.wall_ns, figures.cpu_ns);
  json["cycles"] = figures.cycles;
  json["cycle_source"] = to_string(result.cycle_source);
  const double pace = figures.wall_ns > 0 ? result.wall_ns / figures.wall_ns : 0;
  if (result.items_per_second > 0) json["items_per_second"] = result.items_per_second * pace;
  if (result.bytes_per_second > 0) json["bytes_per_second"] = result.bytes_per_second * pace;
  return json;
}

void add_rows(Json& rows, const Measurement& result, std::size_t family) {
  const auto add = [&](Json json) {
    for (const auto& [name, mean] : result.counters) add_user_key(json, name, mean);
    rows.push_back(std::move(json));
  };
  // compare.py prints every repetition, and wants nine for its U test. So each of ours stands for
  // a stretch of rounds.
  const std::size_t rounds = result.samples.size();
  const std::size_t repetitions = std::min<std::size_t>(rounds, 10);
  for (std::size_t i = 0; i < repetitions; ++i) {
    const std::size_t first = rounds * i / repetitions, last = rounds * (i + 1) / repetitions;
    Json json = measurement_row(result, family, repetitions, (last - first) * result.batch,
                                median_of_rounds(result.samples, first, last));
    json["repetition_index"] = i;
    add(std::move(json));
  }

  Json median = measurement_row(result, family, repetitions, repetitions,
                                {result.wall_ns, result.cpu_ns, result.cycles});
  median.update({{"name", result.name + "_median"},
                 {"run_type", "aggregate"},
                 {"aggregate_name", "median"},
                 {"aggregate_unit", "time"},
                 {"ticks", result.ticks},
                 {"wall_summary", to_json(result.wall_summary)},
                 {"cycle_summary", to_json(result.cycle_summary)},
                 {"perf_events", result.perf_events},
                 {"rounds", rounds},
                 {"batch", result.batch},
                 {"pinned_cpu", result.pinned_cpu ? Json(*result.pinned_cpu) : Json()},
                 {"manual_time", result.manual_time},
                 {"spoiled", result.spoiled},
                 {"notes", result.notes}});
  if (result.instructions) median["instructions"] = *result.instructions;
  if (result.branch_misses) median["branch_misses"] = *result.branch_misses;
  if (result.cache_misses) median["cache_misses"] = *result.cache_misses;
  add(std::move(median));
}

/// Each percentile is also a row, so that compare.py compares it. No CPU time goes with it.
Json add_rows(Json& rows, const Latency& result, std::size_t family) {
  Json details = {{"name", result.name},
                  {"completed", result.completed},
                  {"failed", result.failed},
                  {"unfinished", result.unfinished},
                  {"offered_per_second", result.offered_per_second},
                  {"completed_per_second", result.completed_per_second},
                  {"start_lag_p99_ns", result.start_lag_p99_ns},
                  {"notes", result.notes}};
  const std::initializer_list<std::pair<std::string, double>> percentiles = {
      {"p50", result.p50_ns},
      {"p90", result.p90_ns},
      {"p99", result.p99_ns},
      {"p999", result.p999_ns},
      {"max", result.max_ns}};
  for (const auto& [label, ns] : percentiles) {
    details[label + "_ns"] = ns;
    if (!std::isfinite(ns)) continue;
    Json json = row(result.name + '_' + label, family, 1, result.completed, ns, 0);
    json.update({{"run_name", result.name},
                 {"run_type", "aggregate"},
                 {"aggregate_name", label},
                 {"aggregate_unit", "time"}});
    rows.push_back(std::move(json));
  }
  return details;
}

std::string dump(const Json& json, int indent) {
  // Pure ASCII, because compare.py decodes the file by the locale.
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

}  // namespace

void write_json(std::ostream& out, const Report& report) {
  Json rows = Json::array(), ratios = rows, latencies = rows, failures = rows;
  std::size_t family = 0;
  for (const Measurement& result : report.measurements) add_rows(rows, result, family++);
  for (const Latency& result : report.latencies) {
    latencies.push_back(add_rows(rows, result, family++));
  }
  for (const Ratio& ratio : report.ratios) {
    ratios.push_back({{"name", ratio.name},
                      {"baseline", ratio.baseline},
                      {"time", to_json(ratio.time)},
                      {"verdict", to_string(ratio.verdict)}});
  }
  for (const Failure& failure : report.failures) {
    failures.push_back({{"name", failure.name}, {"message", failure.message}});
  }
  const Json document = {{"context", context(report)},
                         {"benchmarks", rows},
                         {"ratios", ratios},
                         {"latencies", latencies},
                         {"failures", failures}};
  out << dump(document, 2) << '\n';
}

}  // namespace bulkhead::bench

std::string bulkhead::detail::valid_utf8(std::string_view text) {
  return bench::Json::parse(bench::dump(text, -1)).get<std::string>();
}
