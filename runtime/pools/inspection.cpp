// What a pool can tell of its jobs: their counts, their times, and where each one is.

#include <algorithm>
#include <map>

#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

JobSnapshot snapshot_of(const Job& job, JobStage stage) {
  const Timers& timers = job.pool->services().timers;
  JobSnapshot seen{static_cast<const JobIdentity*>(&job), {}};
  seen.info.context = Context(job.context).entries();
  seen.info.pool = job.pool->name();
  seen.info.name = job.name();
  seen.info.stage = stage;
  seen.info.age = std::max(timers.stamp(), job.submitted_at) - job.submitted_at;
  if (job.root.deadline != TimePoint::max()) {
    seen.info.time_left = std::max(job.root.deadline, TimePoint()) - timers.now();
  }
  return seen;
}

}  // namespace

void PoolCore::add_gauges(Stats& stats) const {
  std::int64_t places = 0;
  for (const Shard& shard : shards_) {
    const Locked locked(shard.lock);
    places += shard.places;
  }
  // The shards are read one after another, so under load their sum can be off either way.
  stats.active = static_cast<std::uint64_t>(std::clamp<std::int64_t>(places, 0, active_.inside()));
  const std::int64_t queued = waiting_.inside();
  stats.queued = static_cast<std::uint64_t>(queued);
  stats.room = static_cast<std::uint64_t>(std::max<std::int64_t>(waiting_.limit() - queued, 0));
  stats.most_queued = static_cast<std::uint64_t>(std::max(waiting_.peak(), queued));
  stats.overrunning = overrunning_.load(relaxed);
}

Pressure PoolCore::pressure() const noexcept {
  return {.capacity = static_cast<std::size_t>(waiting_.limit()),
          .has_queue = true,
          .due = due(),
          .is_full =
              parked_count_.load(relaxed) != 0 || (!waiting_.has_room() && waiting_.inside() != 0),
          .overflows = overflows_.load(relaxed)};
}

void PoolCore::add_details(PoolMetrics& metrics) const {
  std::map<std::uint8_t, Timing> by_name;
  for (const Shard& shard : shards_) {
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
      metrics.jobs.push_back({names_.name(index), timing});
    }
  }
}

Timing* PoolCore::Shard::add_timing(std::uint8_t name_index) noexcept {
  try {
    if (name_index >= timings.size()) timings.resize(name_index + 1);
    return (timings[name_index] = std::make_unique<Timing>()).get();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

std::vector<RunningJob> PoolCore::running_jobs() const {
  std::vector<RunningJob> jobs;
  for_each_running([&](const Job& job) {
    const bool overrunning = job.extras != nullptr && job.extras->overrunning.load(relaxed);
    jobs.push_back({name(), std::string(job.name()), Context(job.context), overrunning});
  });
  return jobs;
}

std::optional<RunningJob> PoolCore::find_running(const void* address) const {
  std::optional<RunningJob> found;
  for_each_running([&](const Job& job) {
    if (static_cast<const JobIdentity*>(&job) == address)
      found = RunningJob{name(), std::string(job.name()), Context(job.context)};
  });
  return found;
}

// In the order in which jobs move, so that one that moves meanwhile is seen twice, not never.
void PoolCore::list_jobs(std::vector<JobSnapshot>& jobs) {
  const auto add = [&](const Job& job, JobStage stage) { jobs.push_back(snapshot_of(job, stage)); };
  {
    const Locked locked(lock_);
    for (Job* job = parked_.front(); job; job = parked_.after(*job)) add(*job, JobStage::parked);
    for (Job* job = delayed_.front(); job; job = delayed_.after(*job)) add(*job, JobStage::delayed);
  }
  for_each_queued([&](const Job& job) { add(job, JobStage::queued); });
  for_each_running([&](const Job& job) {
    // A plain function never leaves its thread. For a coroutine, the threads are asked.
    const JobStage stage = job.is_coroutine ? JobStage::suspended : JobStage::running;
    JobInfo& info = jobs.emplace_back(snapshot_of(job, stage)).info;
    info.stop = job.root.stop_reason();
    info.waits_on = job.root.waits();
  });
}

}  // namespace bulkhead::detail
