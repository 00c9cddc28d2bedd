#include "runtime/pools/running_jobs.hpp"
#include "runtime/pools/stepwise_walk.hpp"

#include <map>

namespace bulkhead::detail {

void RunningJobs::forget_permit() noexcept {
  Shard& shard = shards_.own();
  const Locked locked(shard.lock);
  --shard.permits;
}

std::int64_t RunningJobs::permits() const noexcept {
  std::int64_t permits = 0;
  for (const Shard& shard : shards_.in_use()) {
    const Locked locked(shard.lock);
    permits += shard.permits;
  }
  return permits;
}

void RunningJobs::for_each(const std::function<void(Job&)>& visit) const {
  for (const Shard& shard : shards_.in_use()) {
    const Locked locked(shard.lock);
    for (Job* job = shard.jobs.front(); job != nullptr; job = shard.jobs.after(*job)) visit(*job);
    if (shard.newest != nullptr) visit(*shard.newest);
  }
}

void RunningJobs::for_each_stepwise(const std::function<void(Job&)>& visit) const {
  std::vector<Ref<Job>> jobs;
  for_each([&](Job& job) { jobs.push_back(Ref<Job>::share(&job)); });
  std::size_t visits = 0;
  for (const Ref<Job>& job : jobs) {
    if (++visits % jobs_per_step == 0) pause_between_steps();
    const Locked locked(shards_[job->shard].lock);
    if (job->is_in_shard) visit(*job);
  }
}

void RunningJobs::add_timings(PoolMetrics& metrics) const {
  std::map<std::uint8_t, Timing> by_name;
  for (const Shard& shard : shards_.in_use()) {
    const Locked locked(shard.lock);
    for (std::size_t index = 0; index < shard.timings.size(); ++index) {
      if (shard.timings[index]) by_name[static_cast<std::uint8_t>(index)] += *shard.timings[index];
    }
  }
  for (const auto& [index, timing] : by_name) {
    metrics.timing += timing;
    if (index == JobNames::other) {
      metrics.other_names = timing;
    } else {
      metrics.jobs.push_back({names.name(index), timing});
    }
  }
}

Timing* RunningJobs::Shard::add_timing(std::uint8_t name_index) noexcept {
  try {
    if (name_index >= timings.size()) timings.resize(name_index + 1);
    return (timings[name_index] = std::make_unique<OwnTiming>()).get();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace bulkhead::detail
