#include "bulkhead/bench/suite.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "bench/harness/curves.hpp"
#include "bench/harness/name_filter.hpp"
#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::bench {
namespace {

/// What `Run::skip` throws.
struct SkipSignal {
  std::string reason;
};

Options overridden(Options options, const Settings& settings) {
  const auto own_time = std::chrono::duration<double>(options.time.chrono());
  if (settings.time) options.time = *settings.time;
  if (settings.warm_up) options.warm_up = *settings.warm_up;
  if (settings.batch) options.batch = *settings.batch;
  if (settings.rounds) options.min_rounds = options.max_rounds = *settings.rounds;
  if (settings.cpu) options.cpu = settings.cpu;
  if (settings.repetitions > 1) {
    options.time = options.time.chrono() * static_cast<double>(settings.repetitions);
    options.min_rounds = std::max(options.min_rounds, settings.repetitions);
  }
  if (!settings.rounds && own_time.count() > 0 && options.time.chrono() > own_time) {
    // Or the limit on rounds would end it first.
    const double rounds =
        static_cast<double>(options.max_rounds) * (options.time.chrono() / own_time);
    options.max_rounds =
        std::max(options.max_rounds, static_cast<std::size_t>(std::min(rounds, 1e7)));
  }
  if (settings.smoke) {
    options.min_rounds = options.max_rounds = options.batch = 1;
    options.warm_up = {};
    options.pin = false;
  }
  return options;
}

Load overridden(Load load, const Settings& settings) {
  if (settings.time) load.time = *settings.time;
  if (settings.warm_up) load.warm_up = *settings.warm_up;
  if (settings.smoke) {
    load.time = std::chrono::nanoseconds(1);
    load.warm_up = {};
  }
  return load;
}

}  // namespace

std::string Run::full_name(std::string_view label) const {
  return label.empty() ? name_ : name_ + '/' + std::string(label);
}

std::string Run::unused_name(std::string_view label) const {
  std::string name = full_name(label);
  const auto has_name = [&](const auto& result) { return result.name == name; };
  if (std::ranges::any_of(report_.measurements, has_name) ||
      std::ranges::any_of(report_.latencies, has_name)) {
    throw UsageError(detail::in_quotes(name) + " is measured twice; give each its own label");
  }
  return name;
}

Measurement Run::measure(const Body& body, const Options& options) {
  return measure("", body, options);
}

Measurement Run::measure(std::string_view label, const Body& body, const Options& options) {
  return std::move(compare({{std::string(label), body}}, options).measurements.front());
}

Comparison Run::compare(const std::vector<Contender>& contenders, const Options& options) {
  for (const Contender& contender : contenders) unused_name(contender.name);
  Comparison comparison = bench::compare(contenders, overridden(options, settings_));
  for (const Measurement& measurement : comparison.measurements) {
    report_.measurements.emplace_back(measurement).name = full_name(measurement.name);
  }
  for (Ratio ratio : comparison.ratios) {
    ratio.name = full_name(ratio.name);
    ratio.baseline = full_name(ratio.baseline);
    report_.ratios.push_back(std::move(ratio));
  }
  return comparison;
}

Latency Run::measure_latency(const Service& service, const Load& load) {
  return measure_latency("", service, load);
}

Latency Run::measure_latency(std::string_view label, const Service& service, const Load& load) {
  std::string name = unused_name(label);
  Latency latency = bench::measure_latency(service, overridden(load, settings_));
  latency.name = std::move(name);
  return report_.latencies.emplace_back(std::move(latency));
}

void Run::skip(std::string reason) { throw SkipSignal{std::move(reason)}; }

void Suite::add(std::string name, std::function<void(Run&)> benchmark) {
  if (name.empty() || !benchmark) throw UsageError("a benchmark needs a name and a function");
  if (std::ranges::count(benchmarks_, name, &Benchmark::name) != 0) {
    throw UsageError("two benchmarks are named " + detail::in_quotes(name) + "; rename one");
  }
  benchmarks_.push_back({std::move(name), std::move(benchmark)});
}

void Suite::fit(const std::string& sweep, std::optional<Complexity> complexity) {
  const auto has_size = [&](const Benchmark& each) {
    return each.sweep == sweep && each.value > 0;
  };
  const auto values = std::ranges::count(benchmarks_, std::optional(sweep), &Benchmark::sweep);
  if (values < 2 || std::ranges::count_if(benchmarks_, has_size) != values) {
    throw UsageError("fit needs a sweep over two positive numbers or more, and " +
                     detail::in_quotes(sweep) + " is not one");
  }
  fits_.insert_or_assign(sweep, complexity);
}

void Suite::set_context(std::string key, std::string value) {
  context_.insert_or_assign(std::move(key), std::move(value));
}

std::string Suite::shortest_text(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::vector<const Suite::Benchmark*> Suite::select(const std::string& filter) const {
  const detail::NameFilter selects(filter);
  std::vector<const Benchmark*> selected;
  for (const Benchmark& benchmark : benchmarks_) {
    if (selects(benchmark.name)) selected.push_back(&benchmark);
  }
  return selected;
}

std::vector<std::string> Suite::list(const std::string& filter) const {
  std::vector<std::string> names;
  for (const Benchmark* benchmark : select(filter)) names.push_back(benchmark->name);
  return names;
}

void Suite::run_one(const Benchmark& benchmark, const Settings& settings, Report& report) {
  const std::size_t measurements = report.measurements.size(), ratios = report.ratios.size(),
                    latencies = report.latencies.size();
  // The time taken to compute a wrong answer is no result.
  const auto fail = [&](std::string message) {
    report.measurements.resize(measurements);
    report.ratios.resize(ratios);
    report.latencies.resize(latencies);
    report.failures.push_back({benchmark.name, std::move(message)});
  };
  try {
    Run run(benchmark.name, settings, report);
    benchmark.function(run);
    if (report.measurements.size() == measurements && report.latencies.size() == latencies) {
      report.skips.push_back({benchmark.name, "returned without measuring anything"});
    }
  } catch (const SkipSignal& skip) {
    report.skips.push_back({benchmark.name, skip.reason});
  } catch (const std::exception& error) {
    fail(error.what());
  } catch (...) {
    fail("threw something that is not a std::exception");
  }
  if (benchmark.sweep) {
    detail::extend_curves(report.curves, {*benchmark.sweep, benchmark.name, benchmark.value},
                          std::span(report.measurements).subspan(measurements),
                          std::span(report.latencies).subspan(latencies));
  }
}

Report Suite::run(const Settings& settings) const {
  Report report{.build = build_, .context = context_};
  const std::vector<const Benchmark*> selected = select(settings.filter);
  for (std::size_t i = 0; i < selected.size(); ++i) {
    if (settings.progress) settings.progress(selected[i]->name, i + 1, selected.size());
    run_one(*selected[i], settings, report);
  }
  for (Curve& curve : report.curves) {
    const auto wanted = fits_.find(curve.sweep);
    if (wanted != fits_.end() && detail::can_fit(curve.points)) {
      curve.fit = fit_complexity(curve.points, wanted->second);
    }
  }
  return report;
}

std::vector<std::int64_t> powers(std::int64_t first, std::int64_t last, std::int64_t factor) {
  if (first < 1 || last < first || factor < 2) {
    throw UsageError("powers needs 1 <= first <= last, and a factor of at least 2");
  }
  std::vector<std::int64_t> values{first};
  while (values.back() < last) {
    values.push_back(values.back() > last / factor ? last : values.back() * factor);
  }
  return values;
}

}  // namespace bulkhead::bench
