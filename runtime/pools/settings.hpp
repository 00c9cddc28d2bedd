#pragma once

#include <algorithm>
#include <list>
#include <string_view>
#include <tuple>

#include "bulkhead/plan.hpp"
#include "bulkhead/settings.hpp"

namespace bulkhead::detail {

/// The settings in `config` of the pool that has this name and kind.
template <class PoolConfig>
PoolConfig& pool_in(Config& config, std::string_view name) {
  auto& pools =
      std::get<std::vector<PoolConfig>&>(std::tie(config.cpu, config.io, config.blocking));
  return *std::ranges::find(pools, name, &PoolConfig::name);
}

/// With the size that the plan chose in place of 0.
CpuPoolConfig in_force(CpuPoolConfig config, const PoolPlan& plan);
IoPoolConfig in_force(IoPoolConfig config, const PoolPlan& plan);
BlockingPoolConfig in_force(BlockingPoolConfig config, const PoolPlan& plan);

std::list<Change> changes_between(std::string_view pool, const std::vector<Setting>& before,
                                  const std::vector<Setting>& after);

}  // namespace bulkhead::detail
