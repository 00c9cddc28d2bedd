#include "tools/command/evidence.hpp"

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace bulkhead::detail::command {
namespace {

/// Looks only at the library's words, which come before any of the user's.
bool mentions_any(std::string_view wait, std::initializer_list<std::string_view> words) {
  wait = wait.substr(0, wait.find('"'));
  return std::ranges::any_of(words, [&](auto word) { return wait.find(word) != wait.npos; });
}

}  // namespace

std::size_t Tally::total() const {
  std::size_t sum = 0;
  for (const auto& [name, count] : counts_) sum += count;
  return sum;
}

std::string Tally::commonest() const {
  const auto most = std::ranges::max_element(counts_, {}, [](auto& entry) { return entry.second; });
  return most == counts_.end() ? "" : most->first;
}

Evidence::Evidence(const Observation& observation, std::size_t pool)
    : Interval(observation.before.metrics, observation.after.metrics, pool),
      seen(observation),
      usage(seen.runs, after.name),
      resumption_wait(after.resumption_wait.since(before.resumption_wait)) {
  for (const Dump& dump : seen.dumps) {
    add_jobs(dump);
    add_threads(dump);
  }
  for (double* sum : {&computing, &blocked, &joining, &blocked_past_deadline, &queueing,
                      &lock_queueing, &event_waiting}) {
    *sum = ratio(*sum, static_cast<double>(seen.dumps.size()));
  }
  lone_in_group = ratio(lone_in_group, static_cast<double>(lone_jobs.total()));
}

void Evidence::add_jobs(const Dump& dump) {
  bool has_queue = false, has_lock_queue = false, has_event_wait = false;
  for (const JobInfo& job : dump.jobs) {
    if (job.pool != after.name) continue;
    has_queue |= job.stage == JobStage::queued || job.stage == JobStage::parked;
    for (const std::string& what : job.waits_on) {
      waits.add(what);
      has_event_wait |= mentions_any(what, {"sleep", "receive", "accept", "read descriptor"});
      if (!mentions_any(what, {"mutex", "semaphore"})) continue;
      has_lock_queue = true;
      lock_waits.add(what);
      lock_waiters.add(job.name);
    }
  }
  queueing += has_queue ? 1 : 0;
  lock_queueing += has_lock_queue ? 1 : 0;
  event_waiting += has_event_wait ? 1 : 0;
}

void Evidence::add_threads(const Dump& dump) {
  std::vector<const JobInfo*> computed;
  for (const ThreadInfo& thread : dump.threads) {
    if (thread.pool != after.name) continue;
    const auto found = std::ranges::find(dump.jobs, thread.job, &JobInfo::id);
    const JobInfo* job = found != dump.jobs.end() ? &*found : nullptr;
    if (thread.activity == Activity::joining) {
      ++joining;
    } else if (thread.activity == Activity::computing) {
      ++computing;
      computed.push_back(job);
      if (job != nullptr) computing_jobs.add(job->name);
    } else if (thread.activity == Activity::blocked) {
      ++blocked;
      if (!thread.blocked_in.empty()) blocked_in.add(thread.blocked_in);
      if (job == nullptr) continue;
      blocked_jobs.add(job->name);
      if (job->time_left && job->time_left->count() < 0) ++blocked_past_deadline;
    }
  }
  if (computed.size() != 1 || computed[0] == nullptr) return;
  lone_jobs.add(computed[0]->name);
  const auto is_group = [](const std::string& what) { return mentions_any(what, {"task group"}); };
  if (std::ranges::any_of(computed[0]->waits_on, is_group)) ++lone_in_group;
}

bool Evidence::is_saturated() const {
  return working() >= 0.75 * threads() && (queueing >= 0.5 || count(&Stats::rejected) > 0);
}

bool Evidence::waits_too_long() const {
  return count(&Stats::rejected) + count(&Stats::timed_out) > 0 || timing.wait.count() == 0 ||
         timing.wait.quantile(0.95) > seen.tolerable_wait;
}

double Evidence::io_rate() const {
  double ended = 0;
  for (std::size_t i = 0; i < seen.after.metrics.pools.size(); ++i) {
    const Interval other(seen.before.metrics, seen.after.metrics, i);
    if (other.after.kind == PoolKind::io) ended += other.ended();
  }
  return per_second(ended);
}

std::string Evidence::commonest_finished_job() const {
  const auto runs_of = [&](const JobMetrics& job) {
    const auto earlier = std::ranges::find(before.jobs, job.name, &JobMetrics::name);
    return growth(earlier != before.jobs.end() ? earlier->timing.run.count() : 0,
                  job.timing.run.count());
  };
  const auto most = std::ranges::max_element(after.jobs, {}, runs_of);
  return most != after.jobs.end() && runs_of(*most) > 0 ? most->name : computing_jobs.commonest();
}

std::string Evidence::setting(const std::string& key) const {
  for (const admin::PoolSettings& pool : seen.after.settings) {
    if (pool.pool != after.name) continue;
    const auto found = std::ranges::find(pool.settings, key, &Setting::key);
    if (found != pool.settings.end()) return found->value;
  }
  return "";
}

double Evidence::cpus() const {
  const auto usable = static_cast<double>(seen.after.cpus);
  return seen.after.throttling ? std::min(usable, seen.after.throttling->quota) : usable;
}

}  // namespace bulkhead::detail::command
