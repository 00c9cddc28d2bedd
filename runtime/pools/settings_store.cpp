#include "runtime/pools/settings_store.hpp"

#include "runtime/base/text.hpp"
#include "runtime/pools/settings.hpp"
#include "runtime/pools/validate.hpp"
#include "runtime/topology/replan.hpp"

namespace bulkhead::detail {
namespace {

constexpr std::size_t most_changes_kept = 1000;

Plan plan_for(const Config& config) {
  validate(config);
  return make_plan(config.machine ? *config.machine : Machine::detect(), config);
}

}  // namespace

SettingsStore::SettingsStore(Config config)
    : config_(std::move(config)), plan_(plan_for(config_)) {}

Config SettingsStore::config() const {
  const std::lock_guard locked(lock_);
  return config_;
}

Plan SettingsStore::plan() const {
  const std::lock_guard locked(lock_);
  return plan_;
}

std::pair<Config, Plan> SettingsStore::config_and_plan() const {
  const std::lock_guard locked(lock_);
  return {config_, plan_};
}

std::vector<Change> SettingsStore::changes() const {
  const std::lock_guard locked(lock_);
  return {changes_.begin(), changes_.end()};
}

Plan SettingsStore::follow(const Machine& machine, bool moves_all,
                           const std::function<void(const Config&, const PoolPlan&)>& move) {
  const std::lock_guard locked(lock_);
  Plan next = make_plan(machine, config_);
  for (std::size_t i = 0; i < next.pools.size(); ++i) {
    PoolPlan& old = plan_.pools[i];
    PoolPlan& placed = next.pools[i];
    placed.nice = old.nice;  // Running threads cannot regain priority.
    const bool stays = placed.threads == old.threads && placed.max_threads == old.max_threads &&
                       placed.file_threads == old.file_threads;
    if (moves_all || !stays) move(config_, placed);
    old = placed;
  }
  return plan_ = std::move(next);
}

std::string SettingsStore::reconfigure(
    std::string_view name, const std::function<void(Config&)>& edit,
    const std::function<std::vector<Setting>(Config&, const PoolPlan&)>& list,
    const std::function<void(const PoolPlan&)>& apply, const PoolPlan* placement) {
  Config config;  // Ends up with the old hooks, whose destructors must run outside the lock.
  const std::lock_guard locked(lock_);
  config = config_;
  edit(config);
  validate(config);
  Plan plan = placement != nullptr ? plan_ : replan(plan_, config, name);
  if (placement != nullptr) *std::ranges::find(plan.pools, name, &PoolPlan::name) = *placement;
  std::list<Change> changes =
      changes_between(name, list(config_, plan_.pool(name)), list(config, plan.pool(name)));
  std::string line;
  for (const Change& change : changes) {
    line += line.empty() ? "pool " + in_quotes(name) + " changed " : ", ";
    line += change.key + " from " + change.before + " to " + change.after;
  }

  apply(plan.pool(name));
  std::swap(config_, config);
  plan_ = std::move(plan);
  changes_.splice(changes_.end(), changes);
  while (changes_.size() > most_changes_kept) changes_.pop_front();
  return line;
}

}  // namespace bulkhead::detail
