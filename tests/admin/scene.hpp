#pragma once

#include <optional>
#include <string>

#include "tools/command/advice.hpp"

namespace test::advice {

using namespace bulkhead;
using namespace bulkhead::detail::command;
using namespace std::chrono_literals;
using std::chrono::nanoseconds;

/// Ten made-up seconds of one pool, "p", in a process that has 8 CPUs.
struct Scene {
  Scene(PoolKind kind, std::size_t threads) {
    PoolMetrics pool;
    pool.name = "p";
    pool.kind = kind;
    pool.max_threads = threads;
    pool.capacity = 1000;
    seen.before.cpus = 8;
    seen.before.metrics = {100s, {pool}};
    seen.after = seen.before;
    seen.after.metrics.uptime += 10s;
    seen.dumps.resize(10);
  }

  PoolMetrics& now() { return seen.after.metrics.pools[0]; }

  /// Jobs that ran before the ten seconds.
  Scene& history(int jobs, nanoseconds run) {
    for (int i = 0; i < jobs; ++i) seen.before.metrics.pools[0].timing.run.add(run);
    now().timing = seen.before.metrics.pools[0].timing;
    return *this;
  }

  Scene& ran(int jobs, nanoseconds wait, nanoseconds run, nanoseconds cpu,
             std::uint64_t Stats::* outcome = &Stats::ok) {
    for (int i = 0; i < jobs; ++i) now().timing.wait.add(wait), now().timing.run.add(run);
    now().busy += jobs * run;
    now().cpu_time += jobs * cpu;
    return ended(jobs, outcome);
  }

  Scene& ended(int jobs, std::uint64_t Stats::* outcome) {
    now().stats.submitted += jobs;
    now().stats.*outcome += jobs;
    return *this;
  }

  Scene& threads(int count, Activity activity, const std::string& name = "work",
                 std::optional<nanoseconds> time_left = {}) {
    for (Dump& dump : seen.dumps) {
      for (int i = 0; i < count; ++i) {
        JobInfo& job = add_job(dump, JobStage::running);
        job.name = name;
        job.time_left = time_left;
        ThreadInfo& thread = dump.threads.emplace_back();
        thread.pool = "p";
        thread.activity = activity;
        thread.job = job.id;
      }
    }
    return *this;
  }

  Scene& queue(std::uint64_t length) {
    for (Dump& dump : seen.dumps) add_job(dump, JobStage::queued);
    now().stats.queued = now().stats.most_queued = length;
    return *this;
  }

  static JobInfo& add_job(Dump& dump, JobStage stage) {
    JobInfo& job = dump.jobs.emplace_back();
    job.id = dump.jobs.size();
    job.pool = "p";
    job.stage = stage;
    return job;
  }

  /// Such as "undersized_pool work max_threads=25".
  std::string verdict() const {
    std::string text;
    for (const Finding& finding : advise(seen).findings) {
      text += finding.kind + (finding.job.empty() ? "" : ' ' + finding.job);
      for (const Setting& setting : finding.settings)
        text += ' ' + setting.key + '=' + setting.value;
    }
    return text;
  }

  std::string text() const { return advice_text(advise(seen), "42"); }

  Observation seen;
};

}  // namespace test::advice
