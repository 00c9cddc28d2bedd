#include "tools/command/evidence.hpp"

#include <algorithm>

namespace bulkhead::detail::command {

std::string Tally::commonest() const {
  const auto most = std::ranges::max_element(counts_, {}, [](auto& entry) { return entry.second; });
  return most == counts_.end() ? "" : most->first;
}

Evidence::Evidence(const Observation& observation, std::size_t pool)
    : Interval(observation.before.metrics, observation.after.metrics, pool), seen(observation) {
  for (const Dump& sample : seen.samples) {
    std::map<std::uint64_t, const JobInfo*> jobs;
    bool has_queue = false;
    for (const JobInfo& job : sample.jobs) {
      jobs[job.id] = &job;
      if (job.pool != after.name) continue;
      has_queue |= job.stage == JobStage::queued || job.stage == JobStage::parked;
      for (const std::string& what : job.waits_on) waits.add(what);
    }
    queueing += has_queue ? 1 : 0;

    for (const ThreadInfo& thread : sample.threads) {
      if (thread.pool != after.name) continue;
      const auto found = jobs.find(thread.job);
      const JobInfo* job = found != jobs.end() ? found->second : nullptr;
      if (thread.activity == Activity::joining) {
        ++joining;
      } else if (thread.activity == Activity::computing) {
        ++computing;
        if (job != nullptr) computing_jobs.add(job->name);
      } else if (thread.activity == Activity::blocked) {
        ++blocked;
        if (!thread.blocked_in.empty()) blocked_in.add(thread.blocked_in);
        if (job == nullptr) continue;
        blocked_jobs.add(job->name);
        if (job->time_left && job->time_left->count() < 0) ++blocked_past_deadline;
      }
    }
  }
  for (double* sum : {&computing, &blocked, &joining, &blocked_past_deadline, &queueing}) {
    *sum = ratio(*sum, static_cast<double>(seen.samples.size()));
  }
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
