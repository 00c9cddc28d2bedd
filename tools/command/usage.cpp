#include "tools/command/usage.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "tools/command/interval.hpp"

namespace bulkhead::detail::command {
namespace {

using Doing = WorkerSample::State;

/// With less work than this between them, the forks themselves show in the time.
constexpr Seconds shortest_sound_fork{100e-9};

bool is_in_work(const WorkerSample& worker) { return worker.state >= Doing::computing; }

double count_of(const PoolSample& sample, auto&& holds) {
  return static_cast<double>(std::ranges::count_if(sample.workers, holds));
}

double count_of(const PoolSample& sample, Doing state) {
  return count_of(sample, [&](const WorkerSample& worker) { return worker.state == state; });
}

/// Whether its job came with others, which an idle worker has finished since. A job that is older
/// than that worker's whole stretch of work is more likely the one that submitted them.
bool is_straggler(const WorkerSample& worker, const PoolSample& sample) {
  if (!worker.job_age) return false;
  return std::ranges::any_of(sample.workers, [&](const WorkerSample& other) {
    const Seconds slack = 0.1 * Seconds(*worker.job_age) + Seconds(1e-3);
    return !is_in_work(other) && other.job != worker.job &&
           other.since_work_ended < *worker.job_age &&
           *worker.job_age < other.since_work_began + slack;
  });
}

bool has_shared_job(const PoolSample& sample) {
  std::set<std::uint64_t> jobs;
  return std::ranges::any_of(sample.workers, [&](const WorkerSample& worker) {
    return is_in_work(worker) && worker.job != 0 && !jobs.insert(worker.job).second;
  });
}

IdleCause cause_in(const PoolSample& sample, bool is_in_split) {
  const double computing = count_of(sample, Doing::computing);
  if (computing != count_of(sample, is_in_work)) return IdleCause::unexplained;
  if (computing == 0 && !sample.own_thread) return IdleCause::no_work;
  const double stragglers =
      count_of(sample, [&](const WorkerSample& worker) { return is_straggler(worker, sample); });
  if (is_in_split || count_of(sample, &WorkerSample::is_joining) > 0 ||
      (computing > 0 && stragglers == computing)) {
    return IdleCause::imbalance;
  }
  return computing <= 1 ? IdleCause::serial : IdleCause::unexplained;
}

Seconds rise(std::chrono::nanoseconds before, std::chrono::nanoseconds after) {
  return std::max(after - before, {});
}

/// A lower bound, since the process may also have used other CPUs than the pool's.
std::optional<double> cpus_of_others(const admin::SampleRun& first, const admin::SampleRun& last) {
  if (!first.cpus_idle_time || !last.cpus_idle_time) return std::nullopt;
  const PoolSample &from = first.samples.back(), &to = last.samples.back();
  const Seconds time = rise(from.time, to.time);
  const Seconds used = last.cpus * time - rise(*first.cpus_idle_time, *last.cpus_idle_time) -
                       rise(from.process_cpu_time, to.process_cpu_time);
  return std::max(ratio(used.count(), time.count()), 0.0);
}

}  // namespace

Usage::Usage(const std::vector<admin::SampleRun>& runs, const std::string& pool) {
  const admin::SampleRun* first = nullptr;
  for (const admin::SampleRun& run : runs) {
    if (run.pool != pool || run.samples.empty()) continue;
    if (first == nullptr) first = &run;
    other_processes = cpus_of_others(*first, run);
    const PoolSample* before = nullptr;
    for (const PoolSample& sample : run.samples) {
      width =
          static_cast<double>(std::max<std::size_t>(std::min(sample.workers.size(), run.cpus), 1));
      follow_split(sample);
      add_sample(sample);
      if (before != nullptr) add_interval(*before, sample);
      before = &sample;
    }
  }
}

/// After a split's last steal each worker runs out of work once. If they go on getting more, the
/// split is only the frame of a pipeline.
void Usage::follow_split(const PoolSample& sample) {
  std::uint64_t rests = 0;
  for (const WorkerSample& worker : sample.workers) rests += worker.rests;
  if (std::exchange(last_steal_, sample.last_steal) != sample.last_steal) rests_at_steal_ = rests;
  is_in_split_ =
      sample.last_steal > sample.last_join && rests <= rests_at_steal_ + 2 * sample.workers.size();
}

void Usage::add_sample(const PoolSample& sample) {
  ++samples;
  computing += count_of(sample, Doing::computing);
  locked += count_of(sample, Doing::locked);
  blocked += count_of(sample, Doing::blocked);
  if (sample.parked != 0) ++parked_samples;
  queue_lengths.push_back(static_cast<double>(sample.queued));

  const double idle_workers = width - count_of(sample, is_in_work);
  if (idle_workers <= 0) return;
  const IdleCause cause = cause_in(sample, is_in_split_);
  Idleness& sum = idleness[static_cast<std::size_t>(cause)];
  ++sum.samples;
  sum.workers += idle_workers;
  if (cause == IdleCause::serial && sample.own_thread) {
    ++own_thread_samples;
    own_thread = sample.own_thread->name;
  }
}

void Usage::add_interval(const PoolSample& before, const PoolSample& after) {
  const Seconds time = rise(before.time, after.time);
  length += time;
  process_cpu_time += rise(before.process_cpu_time, after.process_cpu_time);
  splits_jobs |= after.last_steal != before.last_steal || has_shared_job(after);
  const double bursts = growth(before.fork_bursts, after.fork_bursts);
  if (const Seconds gaps = rise(before.fork_gaps, after.fork_gaps);
      gaps < bursts * shortest_sound_fork) {
    fine_bursts += bursts;
    fine_gaps += gaps;
  }
  ++intervals;
  if (after.submitted != before.submitted) ++intervals_with_arrivals;
  if (after.finished != before.finished) ++intervals_with_finishes;
  arrivals += growth(before.submitted, after.submitted);

  double not_idle = 0;
  Seconds most_computed{};
  for (const WorkerSample& now : after.workers) {
    const auto then = std::ranges::find(before.workers, now.thread, &WorkerSample::thread);
    if (then == before.workers.end()) continue;
    const Seconds computed = rise(then->cpu_time, now.cpu_time);
    busy += rise(then->busy, now.busy);
    cpu_time += computed;
    system_time += rise(then->system_time, now.system_time);
    turns += growth(then->turns, now.turns);
    if (then->cpu_wait && now.cpu_wait) {
      knows_cpu_wait = true;
      cpu_wait += rise(*then->cpu_wait, *now.cpu_wait);
    }
    // A searcher that gets no CPU may well have been woken for work.
    if (!is_in_work(*then) && !is_in_work(now) && then->rests == now.rests &&
        (now.state == Doing::idle || computed > time / 2)) {
      continue;
    }
    ++not_idle;
    if (is_in_work(*then) && is_in_work(now)) most_computed = std::max(most_computed, computed);
  }
  if (before.own_thread && after.own_thread &&
      before.own_thread->thread == after.own_thread->thread) {
    most_computed = rise(before.own_thread->cpu_time, after.own_thread->cpu_time);
  }
  if (not_idle >= width) return;
  idleness[static_cast<std::size_t>(cause_in(after, is_in_split_))].proven +=
      (width - not_idle) * most_computed;
}

double Usage::active_share() const {
  return ratio(samples - idle(IdleCause::no_work).samples, samples);
}

double Usage::lost_to(IdleCause cause) const {
  double idle_workers = 0;
  for (const Idleness& one : idleness) idle_workers += one.workers;
  // Each moment that one worker waits for a CPU can leave all the others idle.
  const Seconds idle_time = width * length - busy - (width - 1) * cpu_wait;
  // Phases that are shorter than the samples' spacing prove nothing, but still add to that time.
  const auto lost = [&](IdleCause to) {
    return std::max(idle(to).proven, idle_time * ratio(idle(to).workers, idle_workers));
  };
  const Seconds possible = std::min(busy, cpu_time) + lost(IdleCause::serial) +
                           lost(IdleCause::imbalance) + lost(IdleCause::unexplained);
  return ratio(lost(cause).count(), possible.count());
}

bool Usage::has_bursty_arrivals() const {
  // Random arrivals that leave half of the intervals empty bring under 1.4 jobs to each other one.
  return intervals_with_arrivals <= intervals / 2 && arrivals >= 1.45 * intervals_with_arrivals;
}

}  // namespace bulkhead::detail::command
