#include "runtime/jobs/default_pool.hpp"

#include <vector>

namespace bulkhead::detail {
namespace {

constinit Lock default_pools_lock;

/// Never destroyed, since a static object's destructor may use it.
std::vector<std::weak_ptr<JobPool>>& default_pools() {
  static auto& pools = *new std::vector<std::weak_ptr<JobPool>>;
  return pools;
}

}  // namespace

void offer_default_pool(const std::shared_ptr<JobPool>& pool) {
  const Locked locked(default_pools_lock);
  std::erase_if(default_pools(), [](const auto& offered) { return offered.expired(); });
  default_pools().push_back(pool);
}

PoolShare default_pool() {
  if (const Job* job = current_job()) return job->pool->share();
  std::vector<std::weak_ptr<JobPool>> offered;
  {
    const Locked locked(default_pools_lock);
    offered = default_pools();
  }
  for (const std::weak_ptr<JobPool>& one : offered) {
    std::shared_ptr<JobPool> pool = one.lock();
    if (!pool) continue;
    const Services& services = pool->environment().services();
    if (services.process.is_current() && !services.draining.load()) return pool->share();
  }
  return nullptr;
}

}  // namespace bulkhead::detail
