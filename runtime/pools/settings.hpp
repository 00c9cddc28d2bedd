#pragma once

#include <algorithm>
#include <list>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/plan.hpp"
#include "bulkhead/settings.hpp"

namespace bulkhead::detail {

/// The settings in `config` of the pool that has this name and kind.
template <class PoolConfig, class AnyConfig>
auto& pool_in(AnyConfig& config, std::string_view name) {
  using Pools = std::conditional_t<std::is_const_v<AnyConfig>, const std::vector<PoolConfig>,
                                   std::vector<PoolConfig>>;
  auto& pools = std::get<Pools&>(std::tie(config.cpu, config.io, config.blocking));
  const auto found = std::ranges::find(pools, name, &PoolConfig::name);
  BULKHEAD_ASSERT(found != pools.end());
  return *found;
}

/// With the size that the plan chose in place of 0.
CpuPoolConfig in_force(CpuPoolConfig config, const PoolPlan& plan);
IoPoolConfig in_force(IoPoolConfig config, const PoolPlan& plan);
BlockingPoolConfig in_force(BlockingPoolConfig config, const PoolPlan& plan);

/// Of two lists from `settings_of`, for the same kind of pool. Inline for the admin library's sake.
inline std::list<Change> changes_between(std::string_view pool, const std::vector<Setting>& before,
                                         const std::vector<Setting>& after) {
  BULKHEAD_ASSERT(before.size() == after.size());
  std::list<Change> changes;
  const auto now = std::chrono::system_clock::now();
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i].value == after[i].value) continue;
    changes.push_back({now, std::string(pool), before[i].key, before[i].value, after[i].value});
  }
  return changes;
}

}  // namespace bulkhead::detail
