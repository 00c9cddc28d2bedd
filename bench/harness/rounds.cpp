#include "bench/harness/rounds.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>
#include <utility>

#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

using bench::Contender;
using bench::Options;

void validate(const std::vector<Contender>& contenders, const Options& options) {
  if (contenders.empty()) throw UsageError("compare needs at least one contender");
  std::set<std::string_view> names;
  for (const Contender& contender : contenders) {
    if (!names.insert(contender.name).second) {
      throw UsageError("two contenders are named " + in_quotes(contender.name) + "; rename one");
    }
    if (contender.body.threads() == 0) throw UsageError("a body needs at least one thread");
  }
  if (options.min_rounds == 0) throw UsageError("Options::min_rounds must be at least 1");
  if (std::min({options.time, options.warm_up, options.batch_time}) < Duration{}) {
    throw UsageError("Options::time, warm_up and batch_time must not be negative");
  }
  for (const double value : {options.items, options.bytes, options.tolerance}) {
    if (!std::isfinite(value) || value < 0) {
      throw UsageError("Options::items, bytes and tolerance must be finite and not negative");
    }
  }
  if (options.cpu && *options.cpu < 0) {
    throw UsageError("Options::cpu must not be negative; leave it out to stay on the current CPU");
  }
}

/// Threads start some microseconds apart, which must be a small part of a batch.
double batch_ns(const bench::Body& body, const Options& options) {
  return std::max(to_ns(options.batch_time), body.threads() > 1 ? 2e6 : 0);
}

/// Returns the number of calls in a batch.
std::size_t warm_up(Instruments& instruments, Stopwatch& stopwatch, const bench::Body& body,
                    const Options& options) {
  const double warm_at = instruments.now_ns() + to_ns(options.warm_up);
  if (options.batch != 0) {
    // Whether to pin cannot be known without seeing the body run.
    if (options.pin && !options.cpu) stopwatch.time(body, options.batch);
    while (instruments.now_ns() < warm_at) stopwatch.time(body, options.batch);
    return options.batch;
  }

  const double target_ns = batch_ns(body, options);
  // A batch cannot be interrupted, so a long one of free calls would last for seconds if their cost
  // jumped. Fewer are still timed well enough.
  constexpr double least_call_ns = 4;
  const auto most_calls = static_cast<std::size_t>(std::clamp(target_ns / least_call_ns, 1.0, 1e9));
  std::size_t calls = 1;
  double quickest_ns = 0;
  // One full batch proves nothing: it may have met a cold start or a preemption.
  for (int full_in_a_row = 0; full_in_a_row < 2 || instruments.now_ns() < warm_at;) {
    const double began = instruments.now_ns();
    const double timed_ns = stopwatch.time(body, calls).timed.ticks / instruments.ticks_per_ns();
    const bool long_set_up = instruments.now_ns() - began >= 20 * target_ns;
    if (timed_ns >= target_ns || long_set_up || calls == most_calls) {
      quickest_ns = full_in_a_row++ == 0 ? timed_ns : std::min(quickest_ns, timed_ns);
    } else {
      full_in_a_row = 0;
      calls = std::min(2 * calls, most_calls);
    }
  }
  if (quickest_ns <= target_ns) return calls;
  // A longer batch meets more interrupts, so a fair comparison needs batches of one length.
  // Half as many calls did not fill one.
  const double filling = std::ceil(static_cast<double>(calls) * target_ns / quickest_ns);
  return std::max<std::size_t>(static_cast<std::size_t>(filling), calls / 2 + 1);
}

bool other_threads_worked(const ThreadUsage& before, const ThreadUsage& after) {
  constexpr double reading_error_ns = 20'000;
  const double own_ns = after.own_cpu_ns - before.own_cpu_ns;
  const double others_ns = after.others_cpu_ns - before.others_cpu_ns;
  return after.threads > before.threads || others_ns > std::max(own_ns / 50, reading_error_ns);
}

void pin(Instruments& instruments, int cpu, Conditions& conditions) {
  if (const auto refusal = instruments.pin(cpu)) {
    conditions.notes.push_back("pinning was refused: " + *refusal);
  } else {
    conditions.pinned_cpu = cpu;
  }
}

/// `pace` holds the ticks per cycle from just before the batch, and is left with those just after.
Round take_round(Instruments& instruments, Stopwatch& stopwatch, const bench::Body& body,
                 std::size_t calls, double& pace) {
  const Whereabouts before = instruments.whereabouts();
  TimedBatch batch = stopwatch.time(body, calls);
  const Whereabouts after = instruments.whereabouts();
  const double pace_before = std::exchange(pace, instruments.ticks_per_cycle());
  return {.batch = std::move(batch),
          .calls = calls,
          .ticks_per_cycle = std::min(pace_before, pace),
          .preempted = after.preemptions != before.preemptions,
          .migrated = after.cpu != before.cpu};
}

/// Cuts the batch if the cost of a call has jumped since the warm-up.
void refit_batch(Series& series, double target_ns, double ticks_per_ns) {
  const Round& round = series.rounds.back();
  const double wall_ns = round.batch.timed.ticks / ticks_per_ns;
  const double own_ns = round.preempted ? std::min(wall_ns, round.batch.timed.cpu_ns) : wall_ns;
  series.overruns = round.calls > 1 && own_ns > 100 * target_ns ? series.overruns + 1 : 0;
  if (series.overruns < 2) return;  // One alone may be a rare cost.
  series.overruns = 0;
  series.calls_per_batch =
      static_cast<std::size_t>(std::ceil(static_cast<double>(round.calls) * target_ns / own_ns));
}

/// In a batch of its own, because counting takes time.
std::optional<AllocationTotals> count_allocations(Stopwatch& stopwatch, const bench::Body& body,
                                                  std::size_t calls) {
  const AllocationCounting counting;
  if (!counting.works()) return std::nullopt;
  return stopwatch.time(body, calls).allocated;
}

}  // namespace

bench::Comparison run_rounds(Instruments& instruments, const std::vector<Contender>& contenders,
                             const Options& options) {
  validate(contenders, options);
  Conditions conditions{.ticks_per_ns = instruments.ticks_per_ns(),
                        .perf_status = instruments.perf_status()};
  Stopwatch stopwatch(instruments);
  std::vector<Series> series(contenders.size());

  if (options.cpu) pin(instruments, *options.cpu, conditions);
  const ThreadUsage when_cold = instruments.thread_usage();
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    series[i].calls_per_batch = warm_up(instruments, stopwatch, contenders[i].body, options);
    series[i].threads = contenders[i].body.threads();
    conditions.threaded |= series[i].threads > 1;
  }
  const ThreadUsage when_warm = instruments.thread_usage();
  conditions.threaded |= other_threads_worked(when_cold, when_warm);
  const int cpu = instruments.begin_rounds();
  if (options.pin && !options.cpu) {
    // New threads inherit their creator's mask, so a pin would put a parallel body on one CPU.
    if (conditions.threaded) {
      conditions.notes.emplace_back("not pinned, because other threads were at work");
    } else {
      pin(instruments, cpu, conditions);
    }
  }
  stopwatch.calibrate();

  std::vector<std::size_t> order(contenders.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937_64 random(options.seed);
  double pace = instruments.ticks_per_cycle();
  const double end = instruments.now_ns() + to_ns(options.time) * static_cast<double>(order.size());
  for (std::size_t round = 0;
       round < options.min_rounds || (round < options.max_rounds && instruments.now_ns() < end);
       ++round) {
    std::ranges::shuffle(order, random);
    for (const std::size_t i : order) {
      const bench::Body& body = contenders[i].body;
      series[i].rounds.push_back(
          take_round(instruments, stopwatch, body, series[i].calls_per_batch, pace));
      if (options.batch == 0) {
        refit_batch(series[i], batch_ns(body, options), conditions.ticks_per_ns);
      }
    }
    if (instruments.offer_turn()) pace = instruments.ticks_per_cycle();
  }
  if (other_threads_worked(when_warm, instruments.thread_usage())) {
    conditions.threaded = true;
    if (conditions.pinned_cpu) {
      conditions.notes.emplace_back("any thread that the body started was pinned to the same CPU");
    }
  }

  bench::Comparison comparison;
  auto& measurements = comparison.measurements;
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    series[i].allocated =
        count_allocations(stopwatch, contenders[i].body, series[i].calls_per_batch);
    measurements.push_back(analyse(series[i], conditions, options));
    measurements[i].name = contenders[i].name;
    if (i == 0) continue;
    comparison.ratios.push_back(bench::ratio(measurements[i], measurements[0], options.tolerance));
  }
  return comparison;
}

}  // namespace bulkhead::detail

namespace bulkhead::bench {

Comparison compare(const std::vector<Contender>& contenders, const Options& options) {
  return detail::run_rounds(*detail::real_instruments(), contenders, options);
}

Measurement measure(const Body& body, const Options& options) {
  return std::move(compare({{"", body}}, options).measurements.front());
}

const Measurement& Comparison::operator[](std::string_view name) const {
  const auto found = std::ranges::find(measurements, name, &Measurement::name);
  if (found == measurements.end()) {
    throw UsageError("no contender is named " + detail::in_quotes(name));
  }
  return *found;
}

}  // namespace bulkhead::bench
