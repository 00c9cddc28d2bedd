#include "tools/command/advice.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "tools/command/arithmetic.hpp"
#include "tools/command/doubts.hpp"
#include "tools/command/saturation_rules.hpp"
#include "tools/command/scaling_rules.hpp"

namespace bulkhead::detail::command {
namespace {

constexpr double most_threads = 4096;
constexpr double most_depth = 8192;

// Compute pools.

Verdict blocking_on_compute(const Evidence& pool) {
  const double share = ratio(pool.blocked, pool.blocked + pool.computing);
  if (share < 1.0 / 3 || pool.blocked < 0.25) return {};
  const std::string job = pool.blocked_jobs.commonest();
  Finding finding = about(
      pool, "blocking_on_compute",
      "is for computing, but " + job_named(job) + " blocks its workers" +
          (pool.blocked_in.empty() ? "."
                                   : ", in the kernel's " + pool.blocked_in.commonest() + '.'));
  finding.job = job;
  finding.arithmetic = {"asleep in a job: " + figure(pool.blocked) + " of " +
                            figure(pool.blocked + pool.computing) +
                            " busy workers = " + percent(share),
                        load_line(pool)};
  finding.remedy =
      "Move the call to a blocking pool with bh::on, or await it: bh::sleep_for, bh::Mutex or an "
      "IoPool. `bulkhead dump --stacks` shows the call.";
  return finding;
}

// Blocking pools.

Verdict computing_on_blocking(const Evidence& pool) {
  const double share = ratio(pool.computing, pool.blocked + pool.computing);
  // A thread that wakes from a short call and waits for a CPU looks the same, but uses none.
  const bool uses_cpu = pool.cpu_time > Seconds(200e-6) * pool.runs();
  if (share < 0.8 || pool.computing < 0.5 || !uses_cpu) return {};
  const std::string job = pool.computing_jobs.commonest();
  Finding finding = about(pool, "computing_on_blocking",
                          "is for waiting, but " + job_named(job) + " computes there.");
  finding.job = job;
  finding.arithmetic = {
      "computing: " + figure(pool.computing) + " of " + figure(pool.blocked + pool.computing) +
          " busy threads = " + percent(share),
      "CPUs used = " + brief(pool.cpu_time) + " of CPU time / " + brief(pool.length) + " = " +
          figure(pool.per_second(pool.cpu_time.count()))};
  finding.remedy =
      "Submit it to a compute pool. Here it takes CPUs from the workers, and threads "
      "beyond the " +
      figure(pool.cpus()) + " CPUs add nothing.";
  return finding;
}

/// Why the pool's calls seem to be slow at the other end; empty if they do not.
std::string downstream_trouble(const Evidence& pool) {
  const Histogram& history = pool.before.timing.run;
  const double ok = pool.count(&Stats::ok);
  // Not those that timed out in the queue.
  const double timed_out = std::min(pool.count(&Stats::timed_out), pool.runs() - ok);
  const Seconds run = pool.timing.run.quantile(0.5), usual = history.quantile(0.5);
  // A job that the queue has made late also overruns, but for less than one run.
  const bool late = pool.blocked_past_deadline >= 0.5 * pool.blocked;
  const bool has_run_longer = history.count() > 0 && 2 * history.quantile(0.99) > pool.length;

  if (pool.runs() == 0) {
    if (!late && (!pool.is_saturated() || has_run_longer)) return "";
    return "no call returned in " + brief(pool.length) +
           (late ? ", and " + figure(pool.blocked_past_deadline) + " are past their deadline" : "");
  }
  if (timed_out >= 3 && timed_out >= ok &&
      (run >= pool.timing.wait.quantile(0.5) || (ok == 0 && !late))) {
    return integer(timed_out) + " of " + integer(timed_out + ok) + " calls timed out";
  }
  if (pool.is_saturated() && history.count() >= 20 && run >= 4 * usual) {
    return "the median call went from " + brief(usual) + " to " + brief(run);
  }
  return "";
}

Verdict slow_blocking_calls(const Evidence& pool) {
  if (pool.blocked < 0.5 || pool.blocked < pool.computing) return {};
  const std::string trouble = downstream_trouble(pool);
  if (trouble.empty()) return {};
  const std::string job = pool.blocked_jobs.commonest();
  Finding finding =
      about(pool, "slow_downstream",
            "waits for a downstream that is slow or hung: " + job_named(job) + " is blocked" +
                (pool.blocked_in.empty() ? "." : " in " + pool.blocked_in.commonest() + '.'));
  finding.job = job;
  finding.arithmetic = {trouble, load_line(pool)};
  add_timeout(finding.arithmetic, pool, pool.before.timing.run);
  finding.remedy =
      "More threads would only wait too. Look at what the job calls. Meanwhile fail fast, and give "
      "the call itself a timeout, or abort it from a stop callback.";
  finding.settings = {{"when_full", "reject"}, {"capacity", integer(pool.threads())}};
  return finding;
}

Verdict undersized_pool(const Evidence& pool) {
  if (!pool.is_saturated() || !pool.waits_too_long() || run_times(pool).count() == 0) return {};
  Finding finding = about(pool, "undersized_pool",
                          "has too few threads: its calls return, but jobs "
                          "wait for a thread.");
  finding.job = pool.blocked_jobs.commonest();
  finding.arithmetic = {load_line(pool)};
  double threads = add_thread_need(finding.arithmetic, pool);
  if (threads < 2 * pool.threads()) {
    // Callers that wait for their answers offer no more than is served.
    const auto queued = static_cast<double>(pool.after.stats.queued - pool.after.stats.delayed);
    threads = std::clamp(pool.threads() + queued, 2 * pool.threads(), 16 * pool.threads());
    finding.arithmetic.push_back(
        "the queue holds callers back, so threads = " + integer(pool.threads()) + " + " +
        integer(queued) + " queued, kept to 2 to 16 times as many = " + integer(threads));
  }
  threads = std::min({threads, add_thread_ceiling(finding.arithmetic, pool), most_threads});
  if (threads > pool.threads()) {
    finding.settings.push_back({"max_threads", integer(threads)});
    finding.remedy = "Add threads, if the downstream can take " + integer(threads) +
                     " calls at once. If calls then slow down, it is the limit.";
  } else {
    threads = pool.threads();
    finding.remedy = "There is no CPU for more threads. Add CPUs, or bound the queue.";
  }
  const double rate = ratio(threads, Seconds(run_times(pool).mean()).count());
  const double capacity = add_capacity(finding.arithmetic, pool, rate);
  // Where threads alone may be the cure, a shorter queue would only start to reject.
  if (finding.settings.empty() || pool.count(&Stats::rejected) > 0) {
    finding.settings.push_back({"capacity", integer(capacity)});
  }
  add_timeout(finding.arithmetic, pool, run_times(pool));
  return finding;
}

// Both.

Verdict max_active_reached(const Evidence& pool) {
  const double limit = std::strtod(pool.setting("max_active").c_str(), nullptr);
  const auto active =
      static_cast<double>(std::max(pool.before.stats.active, pool.after.stats.active));
  if (limit == 0 || active < limit || pool.queueing < 0.5 || !pool.waits_too_long()) return {};
  Finding finding = about(pool, "max_active_reached",
                          "has threads to spare, but max_active keeps jobs from starting.");
  finding.arithmetic = {load_line(pool), "active: " + integer(active) + " of " + integer(limit)};
  finding.remedy = "Raise it, if what the jobs wait for can take more" +
                   (pool.waits.empty() ? "." : ": mostly " + pool.waits.commonest() + '.');
  finding.settings = {{"max_active", integer(std::min(2 * limit, largest_capacity))}};
  return finding;
}

Verdict small_capacity(const Evidence& pool) {
  const double share = ratio(pool.count(&Stats::rejected), pool.ended());
  if (share < 0.01 || pool.after.state != State::running) return {};
  Finding finding = about(pool, "rejecting_bursts",
                          "turns away " + percent(share) + " of its jobs, with threads to spare.");
  finding.arithmetic = {load_line(pool)};
  finding.remedy = "The work comes in bursts. Spread them out, or check capacity and max_wait.";
  const double rate = ratio(pool.threads() * pool.runs(), pool.busy.count());
  if (rate == 0) return finding;
  const double capacity = add_capacity(finding.arithmetic, pool, rate);
  if (capacity > static_cast<double>(pool.after.capacity)) {
    finding.settings = {{"capacity", integer(capacity)}};
  }
  return finding;
}

// IO pools.

Verdict shallow_ring(const Evidence& pool) {
  const auto slots = static_cast<double>(pool.after.capacity);
  const double waiting = population(pool, pool.timing.wait),
               working = population(pool, pool.timing.run);
  if (pool.after.stats.most_queued == 0 || waiting < std::max(1.0, slots / 2)) return {};
  const double rings = pool.threads(), depth = slots / rings;
  Finding finding = about(
      pool, "shallow_ring",
      "is too shallow: operations wait for a slot in a ring of depth " + integer(depth) + '.');
  const double rate = pool.per_second(pool.runs());
  const double wanted = std::max((waiting + working) / rings, 2 * depth);
  const auto proposed =
      std::bit_ceil(static_cast<unsigned>(round_up(std::min(wanted, most_depth))));
  finding.arithmetic = {"waiting = " + figure(rate) + " operations/s x " +
                            brief(pool.timing.wait.mean()) + " for a slot = " + figure(waiting),
                        "in the kernel = " + figure(rate) + "/s x " +
                            brief(pool.timing.run.mean()) + " = " + figure(working),
                        "depth = (" + figure(waiting) + " + " + figure(working) + ") / " +
                            integer(rings) + (rings == 1 ? " ring" : " rings") +
                            ", raised to a power of two = " + std::to_string(proposed)};
  finding.remedy =
      "Deepen the rings. If the time in the kernel then grows as much, the device is "
      "the limit.";
  if (proposed > depth) finding.settings = {{"depth", std::to_string(proposed)}};
  if (pool.cpu_time > 0.9 * rings * pool.length) {
    finding.remedy += " The pool's threads each use a whole CPU, so it may need more of them too.";
  }
  return finding;
}

/// Whether a job that waits on this needs something outside the process to answer.
bool is_transfer(std::string_view wait) {
  const std::string_view verb = wait.substr(0, wait.find(' '));
  constexpr std::array verbs{"read", "write", "receive", "send", "connect", "open", "sync"};
  return std::ranges::find(verbs, verb) != verbs.end();
}

Verdict slow_io(const Evidence& pool) {
  const double timed_out = pool.count(&Stats::timed_out);
  std::string trouble;
  if (timed_out >= 3 && timed_out >= 0.1 * pool.ended()) {
    trouble = integer(timed_out) + " of " + integer(pool.ended()) + " operations timed out in " +
              brief(pool.length);
  } else if (pool.count(&Stats::ok) == 0 && pool.before.stats.queued > 0 &&
             pool.after.stats.queued > 0) {
    trouble = "the rings are full, and no operation succeeded in " + brief(pool.length);
  } else {
    return {};
  }
  // The jobs that wait are in other pools.
  Tally jobs, waits;
  for (const Dump& dump : pool.seen.dumps) {
    for (const JobInfo& job : dump.jobs) {
      for (const std::string& what : job.waits_on) {
        if (!is_transfer(what)) continue;
        jobs.add(job.name);
        waits.add(what);
      }
    }
  }
  Finding finding = about(pool, "slow_downstream",
                          "waits for a downstream that is slow or hung" +
                              (jobs.empty() ? "."
                                            : ": " + job_named(jobs.commonest()) + " waits on " +
                                                  waits.commonest() + '.'));
  finding.job = jobs.commonest();
  std::uint64_t watching = 0;
  for (const RingMetrics& ring : pool.after.rings) watching += ring.watching;
  finding.arithmetic = {trouble, std::to_string(watching) +
                                     " wait for a descriptor to be ready, and " +
                                     std::to_string(pool.after.stats.queued) + " for a slot"};
  finding.remedy =
      "More threads or depth would not help. Look at the other end: `bulkhead dump` "
      "lists what each job waits on.";
  return finding;
}

// The process.

Verdict throttled(const Observation& seen) {
  if (!seen.before.throttling || !seen.after.throttling) return {};
  const admin::Throttling &before = *seen.before.throttling, &after = *seen.after.throttling;
  const double periods = growth(before.periods, after.periods);
  const double stopped = growth(before.throttled_periods, after.throttled_periods);
  if (stopped < 2 || stopped < 0.1 * periods) return {};
  std::size_t workers = 0;
  for (const PoolMetrics& pool : seen.after.metrics.pools) {
    if (pool.kind == PoolKind::cpu) workers += pool.max_threads;
  }
  const double affordable = std::max(std::floor(after.quota), 1.0);
  return Finding{.kind = "throttled",
                 .summary = "The cgroup's CPU quota stops the whole process.",
                 .arithmetic = {"throttled in " + integer(stopped) + " of " + integer(periods) +
                                    " periods = " + percent(ratio(stopped, periods)),
                                "compute workers: " + std::to_string(workers) +
                                    ", under a quota of " + figure(after.quota) + " CPUs"},
                 .remedy = static_cast<double>(workers) > affordable
                               ? "Raise the quota, or cut the workers of all pools to " +
                                     integer(affordable) + '.'
                               : "Raise the quota: other threads of the cgroup use it up too."};
}

/// The first rule that holds. A cause comes before the symptoms that it would also produce.
Verdict examine(const Evidence& pool) {
  using Rules = std::vector<Verdict (*)(const Evidence&)>;
  const Rules rules = pool.after.kind == PoolKind::io ? Rules{shallow_ring, slow_io}
                      : pool.after.kind == PoolKind::cpu
                          ? Rules{contended_async_lock, too_fine_tasks,     contended_thread_lock,
                                  blocking_on_compute,  too_fine_forks,     resumption_backlog,
                                  compute_saturated,    max_active_reached, small_capacity,
                                  idle_workers}
                          : Rules{computing_on_blocking, slow_blocking_calls, undersized_pool,
                                  max_active_reached, small_capacity};
  for (const auto rule : rules) {
    if (Verdict verdict = rule(pool)) return verdict;
  }
  return {};
}

}  // namespace

Advice advise(const Observation& observation) {
  Advice advice;
  const Verdict quota = throttled(observation);
  if (quota) advice.findings.push_back(*quota);
  for (std::size_t i = 0; i < observation.after.metrics.pools.size(); ++i) {
    const Evidence pool(observation, i);
    const bool has_work = pool.ended() > 0 || pool.computing > 0 || pool.usage.turns > 0;
    advice.saw_work |= has_work;
    const std::size_t earlier_findings = advice.findings.size();
    if (Verdict verdict = examine(pool)) {
      std::erase_if(verdict->settings, [&](const Setting& setting) {
        return pool.setting(setting.key) == setting.value;
      });
      advice.findings.push_back(std::move(*verdict));
    }
    // A throttled thread counts as waiting for a CPU too.
    if (Verdict verdict = workers_off_cpu(pool); verdict && !quota) {
      advice.findings.push_back(std::move(*verdict));
    }
    if (advice.findings.size() != earlier_findings || !has_work) continue;

    const bool computes = pool.after.kind == PoolKind::cpu;
    if (const std::string doubt = computes ? doubt_about(pool) : ""; !doubt.empty()) {
      advice.doubts.push_back(
          {pool.after.name, "Pool " + quoted_name(pool.after.name) + ' ' + doubt});
    } else if (pool.runs() > 0 || computes) {
      advice.sizing.push_back({pool.after.name, size_up(pool)});
    }
  }
  if (!advice.saw_work && advice.findings.empty()) {
    advice.doubts.push_back({"",
                             "No work was seen. Ask again under load. If there should be some, "
                             "`bulkhead dump` shows what each job waits for."});
  }
  return advice;
}

}  // namespace bulkhead::detail::command
