#include "bench/harness/json_rows.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

using bench::Measurement;
using bench::Sample;

/// A figure of each field of `samples`.
template <class Statistic>
Sample reduce_samples(std::span<const Sample> samples, Statistic statistic) {
  const auto of = [&](double Sample::* figure) {
    std::vector<double> values;
    for (const Sample& sample : samples) values.push_back(sample.*figure);
    return statistic(values);
  };
  return {of(&Sample::wall_ns), of(&Sample::cpu_ns), of(&Sample::cycles)};
}

double mean_of(const std::vector<double>& values) { return bench::summarize(values).mean; }

double standard_deviation(const std::vector<double>& values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

double coefficient_of_variation(const std::vector<double>& values) {
  const double mean = mean_of(values);
  return mean > 0 ? standard_deviation(values) / mean : 0;
}

void make_aggregate(Json& row, const std::string& aggregate, std::string_view unit = "time") {
  row.update({{"name", row["run_name"].get<std::string>() + '_' + aggregate},
              {"run_type", "aggregate"},
              {"aggregate_name", aggregate},
              {"aggregate_unit", unit}});
}

/// Appends rows, with one family for each result.
class RowWriter {
 public:
  RowWriter(Json& rows, const RowLayout& layout)
      : rows_(rows), layout_(layout), unit_ns_(ns_in_unit(layout.time_unit).value()) {}

  // compare.py prints every repetition, and wants nine for its U test. So each of ours stands for
  // a stretch of rounds.
  void add(const Measurement& result) {
    const std::size_t rounds = result.samples.size();
    const std::size_t repetitions = std::min(rounds, layout_.repetitions.value_or(10));
    std::vector<Sample> stretches;
    for (std::size_t i = 0; i < repetitions; ++i) {
      const std::size_t first = rounds * i / repetitions, last = rounds * (i + 1) / repetitions;
      stretches.push_back(
          reduce_samples(std::span(result.samples).subspan(first, last - first),
                         [](const auto& values) { return bench::summarize(values).median; }));
      if (layout_.aggregates_only) continue;
      append(result, repetitions, (last - first) * result.batch * result.threads, stretches.back(),
             [&](Json& row) { row["repetition_index"] = i; });
    }

    const bool with_moments = layout_.repetitions && repetitions > 1;
    if (with_moments) {
      append(result, repetitions, repetitions, reduce_samples(stretches, mean_of),
             [](Json& row) { make_aggregate(row, "mean"); });
    }
    append(result, repetitions, repetitions, {result.wall_ns, result.cpu_ns, result.cycles},
           [&](Json& row) { make_median(row, result); });
    if (with_moments) append_spread(result, stretches);
    ++family_;
  }

  /// Each percentile is a row, so that compare.py compares it. No CPU time goes with it.
  void add(const bench::Latency& result) {
    for (const auto& [label, percent, figure] : reported_percentiles) {
      const bool hung = std::isinf(result.*figure);
      const double ns = hung ? result.lower_bound_ns(percent) : result.*figure;
      if (!std::isfinite(ns)) continue;
      Json row = timed_row(result.name, 1, result.completed, {ns});
      make_aggregate(row, label);
      if (hung) row["lower_bound"] = true;
      rows_.push_back(std::move(row));
    }
    ++family_;
  }

  void add(const std::string& name, const bench::Fit& fit) {
    Json big_o = bare_row(name, 1), rms = big_o;
    make_aggregate(big_o, "BigO");
    big_o.update({{"cpu_coefficient", fit.cpu_coefficient_ns / unit_ns_},
                  {"real_coefficient", fit.coefficient_ns / unit_ns_},
                  {"big_o", spelling(fit.complexity, {"(1)", "lgN", "N", "NlgN", "N^2", "N^3"})},
                  {"time_unit", layout_.time_unit}});
    make_aggregate(rms, "RMS", "percentage");
    rms["rms"] = fit.rms;
    rows_.push_back(std::move(big_o));
    rows_.push_back(std::move(rms));
    ++family_;
  }

 private:
  Json bare_row(const std::string& name, std::size_t repetitions) const {
    return {{"name", name},     {"family_index", family_}, {"per_family_instance_index", 0},
            {"run_name", name}, {"run_type", "iteration"}, {"repetitions", repetitions},
            {"threads", 1}};
  }

  Json timed_row(const std::string& name, std::size_t repetitions, std::size_t iterations,
                 const Sample& figures) const {
    Json row = bare_row(name, repetitions);
    row.update({{"iterations", iterations},
                {"real_time", figures.wall_ns / unit_ns_},
                {"cpu_time", figures.cpu_ns / unit_ns_},
                {"time_unit", layout_.time_unit}});
    return row;
  }

  /// `complete` adds the keys of the kind of row, before the user's can take their names.
  void append(const Measurement& result, std::size_t repetitions, std::size_t iterations,
              const Sample& figures, const auto& complete) {
    Json row = timed_row(result.name, repetitions, iterations, figures);
    row["threads"] = result.threads;
    row["cycles"] = figures.cycles;
    row["cycle_source"] = to_string(result.cycle_source);
    const double pace = figures.wall_ns > 0 ? result.wall_ns / figures.wall_ns : 0;
    if (result.items_per_second > 0) row["items_per_second"] = result.items_per_second * pace;
    if (result.bytes_per_second > 0) row["bytes_per_second"] = result.bytes_per_second * pace;
    if (result.allocations) row["allocs_per_iter"] = *result.allocations;
    if (result.allocated_bytes) row["allocated_bytes_per_iter"] = *result.allocated_bytes;
    complete(row);
    for (const auto& [name, mean] : result.counters) add_user_key(row, name, mean);
    for (const auto& [name, rate] : result.rates) add_user_key(row, name, rate * pace);
    rows_.push_back(std::move(row));
  }

  void append_spread(const Measurement& result, const std::vector<Sample>& stretches) {
    Json deviation = timed_row(result.name, stretches.size(), stretches.size(),
                               reduce_samples(stretches, standard_deviation));
    deviation["threads"] = result.threads;
    Json variation = deviation;
    make_aggregate(deviation, "stddev");
    make_aggregate(variation, "cv", "percentage");
    const Sample relative = reduce_samples(stretches, coefficient_of_variation);
    variation.update({{"real_time", relative.wall_ns}, {"cpu_time", relative.cpu_ns}});
    rows_.push_back(std::move(deviation));
    rows_.push_back(std::move(variation));
  }

  static void make_median(Json& row, const Measurement& result) {
    make_aggregate(row, "median");
    row.update({{"ticks", result.ticks},
                {"wall_summary", summary_json(result.wall_summary)},
                {"cycle_summary", summary_json(result.cycle_summary)},
                {"perf_events", result.perf_events},
                {"rounds", result.samples.size()},
                {"batch", result.batch},
                {"pinned_cpu", value_or_null(result.pinned_cpu)},
                {"manual_time", result.manual_time},
                {"spoiled", result.spoiled},
                {"notes", result.notes}});
    if (result.instructions) row["instructions"] = *result.instructions;
    if (result.branch_misses) row["branch_misses"] = *result.branch_misses;
    if (result.cache_misses) row["cache_misses"] = *result.cache_misses;
  }

  Json& rows_;
  const RowLayout& layout_;
  const double unit_ns_;
  std::size_t family_ = 0;
};

}  // namespace

Json benchmark_rows(const bench::Report& report, const RowLayout& layout) {
  Json rows = Json::array();
  RowWriter writer(rows, layout);
  for (const Measurement& result : report.measurements) writer.add(result);
  for (const bench::Latency& result : report.latencies) writer.add(result);
  for (const bench::Curve& curve : report.curves) {
    if (curve.fit) writer.add(curve.name(), *curve.fit);
  }
  return rows;
}

void add_user_key(Json& object, std::string_view name, Json value) {
  std::string key = valid_utf8(name);
  const auto reserved = {"label", "aggregate_name", "repetition_index", "error_occurred"};
  while (object.contains(key) || std::ranges::count(reserved, key) != 0) key.insert(0, "user_");
  object[key] = std::move(value);
}

Json summary_json(const bench::Summary& summary) {
  return {{"median", summary.median}, {"low", summary.low},
          {"high", summary.high},     {"confidence", summary.confidence},
          {"spread", summary.spread}, {"mean", summary.mean},
          {"min", summary.min},       {"max", summary.max}};
}

std::optional<double> ns_in_unit(std::string_view unit) {
  double ns = 1;
  for (const std::string_view each : {"ns", "us", "ms", "s"}) {
    if (each == unit) return ns;
    ns *= 1000;
  }
  return std::nullopt;
}

}  // namespace bulkhead::detail
