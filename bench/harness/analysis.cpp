#include <algorithm>
#include <cmath>
#include <span>

#include "bench/harness/rounds.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::detail {
namespace {

using bench::Measurement;
using bench::Sample;
using bench::Summary;

Summary summarize(std::span<const Sample> samples, double Sample::* figure) {
  std::vector<double> values;
  for (const Sample& sample : samples) values.push_back(sample.*figure);
  return bench::summarize(std::move(values));
}

/// Per call, and only if every round has a count: one figure never mixes two sources.
std::optional<double> median_count(const Series& series, EventIndex event) {
  std::vector<double> counts;
  for (const Round& round : series.rounds) {
    const std::optional<double>& count = round.batch.timed.events[event];
    if (!count) return std::nullopt;
    counts.push_back(*count / static_cast<double>(round.calls));
  }
  return bench::summarize(std::move(counts)).median;
}

void use_perf_events(Measurement& result, const Series& series, const Conditions& conditions) {
  const auto has_count = [](const Round& round) {
    return round.batch.timed.events[core_cycles].value_or(0) > 0;
  };
  result.perf_events = conditions.perf_status;
  if (!conditions.perf_status.starts_with("counting")) return;
  if (conditions.threaded) {
    result.perf_events = "unused: they count one thread, and several were at work";
  } else if (result.manual_time) {
    result.perf_events = "unused: the body gave its own time";
  } else if (!median_count(series, core_cycles) || std::ranges::none_of(series.rounds, has_count)) {
    result.perf_events = "unused: the counters did not run throughout";
  } else {
    result.cycle_source = bench::CycleSource::counted;
    result.instructions = median_count(series, instructions);
    result.branch_misses = median_count(series, branch_misses);
    result.cache_misses = median_count(series, cache_misses);
  }
}

std::string percent(double fraction) { return std::to_string(std::lround(100 * fraction)) + '%'; }

void note_disturbances(Measurement& result, const Series& series, const Conditions& conditions) {
  const auto spoil = [&](std::string note) {
    result.spoiled = true;
    result.notes.push_back(std::move(note));
  };
  const auto share = [&](bool Round::* happened) {
    return static_cast<double>(std::ranges::count(series.rounds, true, happened)) /
           static_cast<double>(series.rounds.size());
  };
  // The median shrugs off a few bad rounds. Among several threads, both events are normal.
  constexpr double tolerable_share = 0.25;
  if (!conditions.threaded && share(&Round::preempted) > tolerable_share) {
    spoil("noisy: preempted in " + percent(share(&Round::preempted)) + " of the rounds");
  }
  if (!conditions.threaded && share(&Round::migrated) > tolerable_share) {
    spoil("migrated to another CPU in " + percent(share(&Round::migrated)) + " of the rounds");
  }

  if (const std::size_t first = series.rounds.front().calls; first != series.calls_per_batch) {
    spoil("the cost of a call jumped after the warm-up, so the batch was cut from " +
          std::to_string(first) + " calls");
  } else if (series.overruns != 0) {
    spoil("the last batch took far longer than the others: the cost of a call may have jumped");
  }
  if (result.threads > 1 && !result.manual_time && result.cpu_ns < 0.75 * result.wall_ns) {
    result.notes.push_back("the threads ran for " + percent(result.cpu_ns / result.wall_ns) +
                           " of the time: they waited, or had too few CPUs");
  }
  if (series.rounds.back().batch.kept_a_constant) {
    result.notes.emplace_back(
        "keep() cannot hide a const variable, and the compiler knew its value: drop the const");
  }

  if (result.cycles < 0.2) {
    result.notes.emplace_back("takes no time: if it should, pass its result to keep()");
    return;
  }
  constexpr double tolerable_error = 0.05;
  const Summary& wall = result.wall_summary;
  const double uncertainty = std::max(wall.high - wall.median, wall.median - wall.low);
  if (wall.median > 0 && uncertainty > tolerable_error * wall.median) {
    spoil("noisy: the median is uncertain by " + percent(uncertainty / wall.median));
  }
  const std::span<const Sample> samples = result.samples;
  if (const std::size_t third = samples.size() / 3; third >= 6) {
    const Summary early = summarize(samples.first(third), &Sample::wall_ns);
    const Summary late = summarize(samples.last(third), &Sample::wall_ns);
    const double gap = std::max(late.low - early.high, early.low - late.high);
    if (early.median > 0 && gap > tolerable_error * wall.median) {
      spoil("drifted: the time changed by " + percent(late.median / early.median - 1) +
            " during the run");
    }
  }
}

/// The median leaves out a cost that few batches meet, such as a rehash.
void note_rare_costs(Measurement& result) {
  double cpu_ns = 0;  // Unlike wall time, it does not grow when the thread is preempted.
  for (const Sample& sample : result.samples) cpu_ns += sample.cpu_ns;
  const double mean = cpu_ns / static_cast<double>(result.samples.size());
  if (result.cpu_ns >= 1 && mean > 1.5 * result.cpu_ns) {
    result.notes.push_back("a few batches cost far more: the mean CPU time is " +
                           percent(mean / result.cpu_ns - 1) + " above the median");
  }
}

void add_samples(Measurement& result, const Series& series, const Conditions& conditions) {
  for (const Round& round : series.rounds) {
    const TimedBatch& batch = round.batch;
    if (batch.manual_ns.has_value() != result.manual_time) {
      throw UsageError("a body that calls set_time must do so on every call");
    }
    const double elapsed_ns = batch.timed.ticks / conditions.ticks_per_ns;
    const double wall_ns = batch.manual_ns.value_or(elapsed_ns);
    // The CPU clock is the coarser one, and one thread cannot use more time than has passed.
    const double cpu_ns = conditions.threaded
                              ? batch.timed.cpu_ns / static_cast<double>(series.threads)
                              : std::min(batch.timed.cpu_ns, elapsed_ns);
    const double cycles = result.cycle_source == bench::CycleSource::counted
                              ? *batch.timed.events[core_cycles]
                              : wall_ns * conditions.ticks_per_ns / round.ticks_per_cycle;
    const auto calls = static_cast<double>(round.calls);
    result.samples.push_back({wall_ns / calls, cpu_ns / calls, cycles / calls});
  }
}

void add_counts(Measurement& result, const Series& series) {
  double calls = 0;
  for (const Round& round : series.rounds) {
    calls += static_cast<double>(round.calls * series.threads);
    for (const auto& [name, is_rate, amount] : round.batch.counters) {
      (is_rate ? result.rates : result.counters)[name] += amount;
    }
  }
  for (auto& [name, total] : result.counters) total /= calls;
  for (auto& [name, total] : result.rates) total *= result.calls_per_second / calls;
  if (series.allocated) {
    const auto counted_calls = static_cast<double>(series.calls_per_batch * series.threads);
    result.allocations = static_cast<double>(series.allocated->blocks) / counted_calls;
    result.allocated_bytes = static_cast<double>(series.allocated->bytes) / counted_calls;
  }
}

}  // namespace

Measurement analyse(const Series& series, const Conditions& conditions,
                    const bench::Options& options) {
  Measurement result{.batch = series.calls_per_batch,
                     .pinned_cpu = conditions.pinned_cpu,
                     .manual_time = series.rounds.front().batch.manual_ns.has_value(),
                     .notes = conditions.notes,
                     .threads = series.threads};
  use_perf_events(result, series, conditions);
  add_samples(result, series, conditions);

  result.wall_summary = summarize(result.samples, &Sample::wall_ns);
  result.cycle_summary = summarize(result.samples, &Sample::cycles);
  result.wall_ns = result.wall_summary.median;
  result.cycles = result.cycle_summary.median;
  result.ticks = result.wall_ns * conditions.ticks_per_ns;
  result.cpu_ns = summarize(result.samples, &Sample::cpu_ns).median;
  result.calls_per_second =
      result.wall_ns > 0 ? 1e9 * static_cast<double>(series.threads) / result.wall_ns : 0;
  result.items_per_second = options.items * result.calls_per_second;
  result.bytes_per_second = options.bytes * result.calls_per_second;
  add_counts(result, series);
  note_disturbances(result, series, conditions);
  if (!conditions.threaded) note_rare_costs(result);
  return result;
}

}  // namespace bulkhead::detail
