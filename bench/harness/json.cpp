#include <cmath>
#include <ostream>

#include "bench/harness/changes.hpp"
#include "bench/harness/host.hpp"
#include "bench/harness/instruments.hpp"
#include "bench/harness/json_rows.hpp"

namespace bulkhead::detail {
namespace {

using bench::Report;

Json context_of(const Report& report) {
  const Host host = describe_host();
  Json caches = Json::array();
  for (const HostCache& cache : host.caches) {
    caches.push_back({{"type", cache.type},
                      {"level", cache.level},
                      {"size", cache.bytes},
                      {"num_sharing", cache.cpus_sharing}});
  }
  Json context = {{"bulkhead_format_version", json_format_version},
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
                  {"ticks_per_ns", timer_ticks_per_ns()}};
  for (const auto& [key, value] : report.context) add_user_key(context, key, value);
  return context;
}

Json details_of(const bench::Latency& result) {
  Json details = {{"name", result.name},
                  {"completed", result.completed},
                  {"failed", result.failed},
                  {"unfinished", result.unfinished},
                  {"offered_per_second", result.offered_per_second},
                  {"completed_per_second", result.completed_per_second},
                  {"start_lag_p99_ns", result.start_lag_p99_ns},
                  {"notes", result.notes}};
  for (const auto& [label, percent, ns] : reported_percentiles) {
    details[label + std::string("_ns")] = result.*ns;
  }
  return details;
}

Json details_of(const bench::Ratio& ratio) {
  return {{"name", ratio.name},
          {"baseline", ratio.baseline},
          {"time", summary_json(ratio.time)},
          {"verdict", to_string(ratio.verdict)}};
}

Json details_of(const bench::TimeChange& change) {
  const bool compared = was_compared(change);
  return {{"name", change.name},
          {"baseline_ns", value_or_null(change.baseline_ns)},
          {"wall_ns", value_or_null(change.wall_ns)},
          {"time", compared ? summary_json(change.time) : Json()},
          {"verdict", compared         ? to_string(change.verdict)
                      : change.wall_ns ? "new"
                                       : "missing"},
          {"hangs", change.hangs},
          {"fails", change.fails}};
}

Json details_of(const bench::Failure& failure) {
  return {{"name", failure.name}, {"message", failure.message}};
}

Json details_of(const bench::Skip& skip) { return {{"name", skip.name}, {"reason", skip.reason}}; }

template <class T>
Json array_of(const std::vector<T>& items) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(details_of(item));
  return array;
}

std::string json_text(const Json& json, int indent) {
  // Pure ASCII, because compare.py decodes the file by the locale.
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

}  // namespace

void write_json(std::ostream& out, const Report& report, const RowLayout& layout) {
  const Json document = {
      {"context", context_of(report)},         {"benchmarks", benchmark_rows(report, layout)},
      {"ratios", array_of(report.ratios)},     {"latencies", array_of(report.latencies)},
      {"failures", array_of(report.failures)}, {"skips", array_of(report.skips)},
      {"changes", array_of(report.changes)}};
  out << json_text(document, 2) << '\n';
}

std::string valid_utf8(std::string_view text) {
  return Json::parse(json_text(text, -1)).get<std::string>();
}

}  // namespace bulkhead::detail

void bulkhead::bench::write_json(std::ostream& out, const Report& report) {
  detail::write_json(out, report, {});
}
