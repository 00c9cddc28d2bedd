#include "tools/command/scaling_rules.hpp"

#include <algorithm>

#include "tools/command/arithmetic.hpp"

namespace bulkhead::detail::command {
namespace {

/// A job or a hand-over costs the scheduler a good part of this.
constexpr Seconds shortest_sound_turn{2e-6};

/// Whether the pool does one piece of work in phases. If not, a lone worker is just a light load.
bool works_in_phases(const Evidence& pool) {
  const Usage& usage = pool.usage;
  if (usage.splits_jobs) return usage.active_share() >= 0.25;
  const bool has_few_arrivals = usage.intervals_with_arrivals <= 2;
  return usage.active_share() >= 0.85 && !pool.serves_events() &&
         (has_few_arrivals || usage.has_bursty_arrivals());
}

std::string lost_line(const Usage& usage, double lost) {
  return "lost to idle workers: " + percent(lost) + " of the CPU time that " +
         integer(usage.width) + " workers could use";
}

Finding serial_section(const Evidence& pool, double lost) {
  const Usage& usage = pool.usage;
  const double alone = usage.idle(IdleCause::serial).samples;
  const bool is_outside = usage.own_thread_samples > alone / 2;
  const std::string job = is_outside ? "" : pool.lone_jobs.commonest();
  Finding finding =
      about(pool, "serial_section",
            "waits for a serial section: " +
                (is_outside ? "thread " + quoted_name(usage.own_thread) : job_named(job)) +
                " computes alone, outside any split.",
            job);
  finding.arithmetic = {
      "one thread computing: " + integer(alone) + " of " + integer(usage.samples) + " samples",
      lost_line(usage, lost)};
  finding.remedy =
      "More workers would not help. Make that part parallel too, or overlap it with the rest, as "
      "bh::map_ordered does. `bulkhead dump --stacks` shows the code.";
  return finding;
}

Finding imbalanced_split(const Evidence& pool, IdleCause cause, double lost) {
  const Usage& usage = pool.usage;
  const std::string job =
      (pool.lone_jobs.empty() ? pool.computing_jobs : pool.lone_jobs).commonest();
  Finding finding = about(pool, "imbalanced_split",
                          "has an imbalanced split: workers finish their parts, and wait for the "
                          "longest one, in " +
                              job_named(job) + '.',
                          job);
  finding.arithmetic = {"only the last parts running: " + integer(usage.idle(cause).samples) +
                            " of " + integer(usage.samples) + " samples",
                        lost_line(usage, lost)};
  finding.remedy =
      "More workers would not help. Split the work into many more parts than there are workers, "
      "and let bh::parallel_for choose the chunks: lower min_grain, or leave it out. Split an item "
      "that is long in itself, or start it first.";
  return finding;
}

}  // namespace

bool fills_its_cpus(const Evidence& pool) {
  const Usage& usage = pool.usage;
  const Seconds searching = std::max<Seconds>(usage.cpu_time - usage.busy, {});
  return usage.process_cpu_time - searching > 0.9 * pool.cpus() * usage.length;
}

Verdict contended_async_lock(const Evidence& pool) {
  const Usage& usage = pool.usage;
  const double idle = 1 - usage.busy_share();
  if (pool.lock_queueing < 0.5 || usage.turns == 0 || idle < notable_share) return {};
  const std::string job = pool.lock_waiters.commonest();
  Finding finding = about(pool, "contended_lock",
                          "has idle workers while " + job_named(job) + " waits for " +
                              pool.lock_waits.commonest() + '.',
                          job);
  finding.arithmetic = {"jobs waiting for it: in " + percent(pool.lock_queueing) + " of the dumps",
                        "workers without work: " + percent(idle) + " of the time"};
  finding.remedy =
      "More workers would only wait too. Compute and await outside the lock, or give each part of "
      "the data its own. If it is a semaphore that bounds calls, raise its count.";
  return finding;
}

Verdict contended_thread_lock(const Evidence& pool) {
  const Usage& usage = pool.usage;
  const double asleep = usage.of_working(usage.locked);
  // Most waits for a lock that is held briefly end before the thread is asleep.
  const double in_kernel = usage.system_share();
  if (usage.locked < 3 || usage.locked < usage.blocked / 2 || asleep < 0.01 ||
      asleep + in_kernel < notable_share || usage.busy < 0.25 * usage.length) {
    return {};
  }
  const std::string job =
      (pool.blocked_jobs.empty() ? pool.computing_jobs : pool.blocked_jobs).commonest();
  Finding finding =
      about(pool, "contended_lock",
            "has workers that take turns at a mutex, in " + job_named(job) + '.', job);
  finding.arithmetic = {"asleep on a mutex: " + percent(asleep) + " of the busy workers' samples",
                        "in the kernel: " + percent(in_kernel) + " of their CPU time"};
  finding.remedy =
      "More workers would only wait too. Give each its own data, with bh::parallel_reduce or "
      "bh::WorkerLocal, or shard the lock, or do less while holding it. `bulkhead dump --stacks` "
      "shows the lock.";
  if (usage.blocked >= usage.locked / 4) {
    finding.remedy += " Its holder seems to block: move that call out of the lock.";
  }
  return finding;
}

Verdict too_fine_tasks(const Evidence& pool) {
  const Usage& usage = pool.usage;
  if (usage.turns == 0 || usage.cpu_time < notable_share * usage.length) return {};
  const Seconds turn = std::min(usage.busy, usage.cpu_time) / usage.turns;
  const double rate = ratio(usage.turns, usage.length.count());
  // A turn for each operation is as few as IO allows.
  if (turn >= shortest_sound_turn || rate < 20'000 || pool.io_rate() > rate / 10) return {};
  const std::string job = pool.commonest_finished_job();
  Finding finding = about(
      pool, "too_fine",
      "spends its time on scheduling: the tasks of " + job_named(job) + " are too small.", job);
  finding.arithmetic = {"work in a turn = " + figure(usage.in_threads(turn * usage.turns)) +
                            " workers computing / " + figure(rate) + " turns/s = " + brief(turn),
                        "jobs: " + figure(pool.per_second(pool.runs())) + "/s"};
  finding.remedy =
      "Give each job, task or message 10us of work or more: pass many items at once, or loop over "
      "them with bh::parallel_for.";
  return finding;
}

Verdict too_fine_forks(const Evidence& pool) {
  const Usage& usage = pool.usage;
  const double share = std::min(ratio(usage.fine_bursts, usage.computing), 1.0);
  if (usage.fine_bursts < 10 || share < 0.25 || usage.busy < 0.25 * usage.length) return {};
  const Seconds gap = usage.fine_gaps / usage.fine_bursts;
  const std::string job = pool.computing_jobs.commonest();
  Finding finding = about(
      pool, "too_fine",
      "spends its time on forking: the chunks or tasks of " + job_named(job) + " are too small.",
      job);
  finding.arithmetic = {"work between two forks: " + brief(gap) + ", in " + percent(share) +
                        " of the computing workers' samples"};
  finding.remedy =
      "Give each fork 1us of work or more. In a loop, raise max_grain or leave it out. In a "
      "recursion, go on serially below a cutoff.";
  return finding;
}

Verdict idle_workers(const Evidence& pool) {
  const Usage& usage = pool.usage;
  if (usage.samples < least_samples || usage.width < 2 || fills_its_cpus(pool)) return {};
  const double serial = usage.lost_to(IdleCause::serial);
  const double imbalance = usage.lost_to(IdleCause::imbalance);
  if (serial + imbalance < notable_share || !works_in_phases(pool)) return {};
  if (imbalance >= serial) return imbalanced_split(pool, IdleCause::imbalance, imbalance);
  // The children of a task group are not stolen, so its last one looks serial to the samples.
  if (pool.lone_in_group >= 0.5) return imbalanced_split(pool, IdleCause::serial, serial);
  return serial_section(pool, serial);
}

bool waits_for_cpus(const Evidence& pool) {
  const Usage& usage = pool.usage;
  return usage.cpu_wait_share() >= notable_share && usage.busy >= 0.25 * usage.length &&
         !fills_its_cpus(pool) && usage.cpu_time < 0.9 * usage.width * usage.length;
}

Verdict workers_off_cpu(const Evidence& pool) {
  const Usage& usage = pool.usage;
  const double others = usage.other_processes.value_or(0);
  // Workers also wait for the process's own threads, for each other, and for an idle CPU to wake.
  const double waiting = std::min(usage.in_threads(usage.cpu_wait), usage.width);
  if (!waits_for_cpus(pool) || others < 0.5 * waiting) return {};
  Finding finding =
      about(pool, "workers_off_cpu", "has workers that other processes keep off their CPUs.");
  finding.arithmetic = {"ready, and waiting for a CPU: " + percent(usage.cpu_wait_share()) +
                            " of the time that they wanted one",
                        "CPUs used: " + figure(usage.in_threads(usage.cpu_time)) +
                            " by the workers, " + figure(others) + " by other processes"};
  finding.remedy =
      "More workers would not help. Move the other load, or give the pool CPUs of its own with "
      "`cpus`. If it must share, set pin=none so that workers can move to a free CPU. This can "
      "hide other faults, so ask again afterwards.";
  return finding;
}

}  // namespace bulkhead::detail::command
