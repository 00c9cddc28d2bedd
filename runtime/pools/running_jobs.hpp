#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "bulkhead/detail/base/shards.hpp"
#include "bulkhead/metrics.hpp"
#include "runtime/base/line_allocator.hpp"
#include "runtime/jobs/job_extras.hpp"
#include "runtime/pools/job_queue.hpp"
#include "runtime/probes/job_names.hpp"

namespace bulkhead::detail {

/// The jobs of a pool that have begun and not ended, and the times of all that ever began.
///
/// They are spread over shards, each under its own lock. A job stays in the shard of the thread
/// that began it, so the lock is contended only by an observer, by a job that ends on another
/// thread, or by threads that share a shard.
class RunningJobs {
 public:
  /// Begins and lists a claimed job if it `may_begin`, which is asked under the lock. So a shutdown
  /// either finds the job here or is seen by it.
  template <class MayBegin>
  bool try_begin(Job& job, MayBegin&& may_begin) noexcept {
    job.shard = static_cast<std::uint8_t>(own_shard());
    Shard& shard = shards_[job.shard];
    const Locked locked(shard.lock);
    if (!may_begin()) return false;
    job.state.begin();
    job.is_in_shard = true;
    if (Job* older = std::exchange(shard.newest, &job)) shard.jobs.push_back(*older);
    shard.permits += job.permit == PermitKind::owned ? 1 : 0;
    if (Timing* timing = shard.timing_of(job)) timing->wait.add(wait_of(job));
    return true;
  }

  /// For a job that began, and ran for `run`. It may be the last user of a permit.
  void remove(Job& job, std::chrono::nanoseconds run, bool frees_permit) noexcept {
    Shard& shard = shards_[job.shard];
    const Locked locked(shard.lock);
    job.is_in_shard = false;
    if (shard.newest == &job) {
      shard.newest = nullptr;
    } else {
      shard.jobs.remove(job);
    }
    shard.permits -= frees_permit ? 1 : 0;
    if (Timing* timing = shard.timing_of(job)) timing->run.add(run);
  }

  /// A job that never began was the last user of a permit, whose holder did.
  void forget_permit() noexcept;

  /// The permits of jobs that have begun. Under load it can be off either way.
  std::int64_t permits() const noexcept;

  /// A job cannot end while it is being visited.
  void for_each(const std::function<void(Job&)>& visit) const;

  /// The same for a slow visitor, which holds up no worker for long. It may run the destructor of
  /// a job's value.
  void for_each_stepwise(const std::function<void(Job&)>& visit) const;

  /// Adds the times, in all and by name.
  void add_timings(PoolMetrics& metrics) const;

  JobNames names;

 private:
  friend struct DebugLayout;

  struct alignas(cache_line) OwnTiming : Timing {};

  struct Shard {
    /// Null if there is no memory for it.
    Timing* timing_of(const Job& job) noexcept {
      const std::uint8_t index = job.name_index;
      return index < timings.size() && timings[index] ? timings[index].get() : add_timing(index);
    }
    Timing* add_timing(std::uint8_t name_index) noexcept;

    mutable SpinLock lock;
    JobList jobs;
    // Not in the list, so a short job writes to no neighbour, which another worker may be running.
    Job* newest = nullptr;
    std::int64_t permits = 0;
    std::vector<std::unique_ptr<OwnTiming>, LineAllocator<std::unique_ptr<OwnTiming>>>
        timings;  // By `Job::name_index`.
  };

  Shards<Shard> shards_;
};

}  // namespace bulkhead::detail
