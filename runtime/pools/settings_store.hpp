#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bulkhead/config.hpp"
#include "bulkhead/plan.hpp"
#include "bulkhead/settings.hpp"
#include "runtime/topology/id_mask.hpp"

namespace bulkhead::detail {

/// A runtime's settings and plan as they are now, and the record of their changes.
class SettingsStore {
 public:
  /// Checks `config` and plans for it. Throws `UsageError` for a bad setting.
  explicit SettingsStore(Config config);

  Config config() const;
  Plan plan() const;
  std::pair<Config, Plan> config_and_plan() const;
  std::vector<Change> changes() const;

  /// Under one lock: lets `edit` change the settings, places pool `name` anew or at `placement`,
  /// and calls `apply` with its placement. If anything throws, the settings stay as they were.
  /// Otherwise what differs in the pool's `list` of settings is recorded, and returned as a line
  /// for the log.
  std::string reconfigure(std::string_view name, const std::function<void(Config&)>& edit,
                          const std::function<std::vector<Setting>(Config&, const PoolPlan&)>& list,
                          const std::function<void(const PoolPlan&)>& apply,
                          const PoolPlan* placement);

  /// Under one lock: plans anew for `machine`, and calls `move` for each pool whose place is new,
  /// or for all if `moves_all`. Gives the plan. If
  /// anything throws, the pools that have moved keep their new places.
  Plan follow(const Machine& machine, bool moves_all,
              const std::function<void(const Config&, const PoolPlan&)>& move);

  /// Held across a change of several pools, which rests on the plan that it began with.
  std::mutex changing_all;
  /// That of the thread that made this, just before the machine was read.
  const IdMask creators_mask = IdMask::of_this_thread();

 private:
  mutable std::mutex lock_;
  Config config_;
  Plan plan_;
  std::list<Change> changes_;
};

}  // namespace bulkhead::detail
