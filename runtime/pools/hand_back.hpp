#pragma once

#include <bit>
#include <utility>
#include <vector>

#include "bulkhead/unstarted_job.hpp"
#include "runtime/jobs/job_pool.hpp"

namespace bulkhead::detail {

/// The jobs that a shutdown took out of a pool unstarted, until it collects them.
class HandBack {
 public:
  /// False if they have been collected already, or there is no memory.
  bool try_keep(Job& job) noexcept {
    try {
      const Locked locked(lock_);
      if (is_collected_) return false;
      jobs_.reserve(std::bit_ceil(jobs_.size() + 1));
      if (!job.pool_owner) job.pool_owner = job.pool->share();
      jobs_.emplace_back(Ref<Job>::share(&job), false);
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  std::vector<UnstartedJob> collect() noexcept {
    const Locked locked(lock_);
    is_collected_ = true;
    return std::exchange(jobs_, {});
  }

 private:
  Lock lock_;
  std::vector<UnstartedJob> jobs_;
  bool is_collected_ = false;
};

}  // namespace bulkhead::detail
