#include "tools/command/saturation_rules.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "tools/command/arithmetic.hpp"

namespace bulkhead::detail::command {
namespace {

/// From each third of the watch to the next. Rounds of a batch come back to an empty queue.
bool keeps_growing(std::span<const double> lengths) {
  const std::size_t third = lengths.size() / 3;
  if (third == 0) return false;
  const auto first = std::ranges::minmax(lengths.first(third));
  const double middle = std::ranges::min(lengths.subspan(third, third));
  const double last = std::ranges::min(lengths.last(third));
  return first.min < middle && middle < last && first.max < last;
}

Seconds mean_turn(const Usage& usage) { return usage.busy / std::max(usage.turns, 1.0); }

/// Starts the remedy with what CPUs could do, and gives the number of workers to have.
double propose_workers(Finding& finding, const Evidence& pool) {
  const double share =
      std::min(ratio(pool.cpu_time.count(), pool.working() * pool.length.count()), 1.0);
  finding.arithmetic.push_back("on a CPU for " + percent(share) + " of their busy time");
  const double cpus = std::floor(pool.cpus());
  if (share < 0.7) {
    finding.remedy =
        "The workers wait for CPUs, so more would not help. Give the process CPUs of its own";
  } else if (cpus > pool.threads()) {
    finding.settings.push_back({"workers", integer(cpus)});
    finding.remedy = "The process may use " + figure(pool.cpus()) +
                     " CPUs. Add workers, unless other pools need those";
    return cpus;
  } else {
    finding.remedy = "Every CPU has a worker. Add CPUs";
  }
  return pool.threads();
}

}  // namespace

bool is_batch(const Evidence& pool) {
  const Usage& usage = pool.usage;
  if (usage.intervals == 0 || pool.seen.is_wait_given ||
      pool.count(&Stats::rejected) + pool.count(&Stats::timed_out) > 0 ||
      keeps_growing(usage.queue_lengths)) {
    return false;
  }
  const bool comes_at_once = usage.intervals_with_arrivals <= usage.intervals_with_finishes / 2;
  const bool holds_submitter_back = usage.parked_samples >= usage.samples / 4;
  const bool keeps_few_ahead = std::ranges::max(usage.queue_lengths) <= 4 * pool.threads();
  return comes_at_once || holds_submitter_back || keeps_few_ahead;
}

Verdict compute_saturated(const Evidence& pool) {
  if (!pool.is_saturated() || !pool.waits_too_long() || is_batch(pool)) return {};
  const std::string job = pool.computing_jobs.commonest();
  Finding finding =
      about(pool, "compute_saturated",
            "has more to compute than its workers can do, mostly " + job_named(job) + '.', job);
  finding.arithmetic = {load_line(pool)};
  const double workers = propose_workers(finding, pool);
  finding.remedy += ", or bound the queue and shed the rest.";
  if (pool.runs() > 0) {
    const double rate = pool.per_second(pool.runs()) * workers / pool.threads();
    finding.settings.push_back({"capacity", integer(add_capacity(finding.arithmetic, pool, rate))});
    add_timeout(finding.arithmetic, pool, pool.timing.run);
  }
  return finding;
}

bool has_resumptions_waiting(const Evidence& pool) {
  const Seconds wait = pool.resumption_wait.mean();
  return pool.usage.busy_share() >= 0.9 && pool.resumption_wait.count() >= 3 &&
         wait >= 3 * mean_turn(pool.usage);
}

Verdict resumption_backlog(const Evidence& pool) {
  if (!has_resumptions_waiting(pool)) return {};
  const Usage& usage = pool.usage;
  const Seconds p95 = pool.resumption_wait.quantile(0.95);
  // Many jobs of which none ends are sessions, even if no more arrive.
  const bool has_sessions = usage.intervals_with_finishes == 0 &&
                            static_cast<double>(pool.after.stats.active) > 2 * pool.threads();
  const bool is_excused = is_batch(pool) && !has_sessions;
  const bool is_late = p95 > pool.seen.tolerable_wait && !is_excused;
  // With no idle time, any more load on a service is all delay.
  if (!is_late && (pool.seen.is_wait_given || !pool.serves_events())) return {};

  const std::string job = pool.computing_jobs.commonest();
  Finding finding = about(pool, "resumption_backlog",
                          "is saturated: jobs that have started wait for a worker each time that "
                          "they can go on. It computes mostly " +
                              job_named(job) + '.',
                          job);
  const double rate = ratio(usage.turns, usage.length.count());
  const Seconds wait = pool.resumption_wait.mean();
  finding.arithmetic = {"workers with work: " + percent(usage.busy_share()) + " of the time; " +
                            std::to_string(pool.after.stats.active) + " jobs active, " +
                            std::to_string(pool.after.stats.queued) + " queued",
                        "backlog = " + figure(rate) + " turns/s x " + brief(wait) +
                            " mean wait = " + figure(rate * wait.count()) + "; p95 wait " +
                            brief(p95)};
  propose_workers(finding, pool);
  finding.remedy +=
      ", or let less in at once: bound the connections, or set max_active if each request is a "
      "job. The queue's capacity does not bound jobs that have started.";
  return finding;
}

}  // namespace bulkhead::detail::command
