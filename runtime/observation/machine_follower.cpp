#include "runtime/observation/machine_follower.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/topology/layout.hpp"
#include "runtime/topology/plan_text.hpp"

namespace bulkhead::detail {
namespace {

std::string summary_of(const Machine& machine) {
  const std::string cpus = listed("CPU", distinct(machine.cpus, &Cpu::id));
  return machine.cpu_quota ? cpus + " under " + quota_text(*machine.cpu_quota) : cpus;
}

}  // namespace

MachineFollower::MachineFollower(Services& services, SettingsStore& settings, Pools pools)
    : services_(services),
      settings_(settings),
      pools_(pools.begin(), pools.end()),
      is_wanted_(!settings.config().machine && services.placer.first_machine().is_this_host),
      followed_(services.placer.first_machine()) {
  followed_mask_.add_cpus_of(0);
}

void MachineFollower::look() {
  if (!is_wanted_ || services_.draining.load()) return;
  IdMask mask;
  mask.add_cpus_of(0);
  Machine machine = Machine::detect();
  // Programs and OpenMP pin and free the main thread for its own sake, and mean nothing more.
  if (mask == followed_mask_) machine.cpus = followed_.cpus;
  if (!machine.is_this_host || summary_of(machine) == summary_of(followed_)) return;
  machine.caller_node = followed_.caller_node;
  const std::string change = "the process now has " + summary_of(machine);
  try {
    follow(machine);
  } catch (const std::exception& failure) {
    // Each look tries again, since the settings may have been mended.
    const std::string line = change + ", but the pools cannot follow: " + failure.what();
    if (std::exchange(last_failure_, line) != line) services_.reporter.log(line);
    return;
  }
  followed_ = std::move(machine);
  followed_mask_ = std::move(mask);
  last_failure_.clear();
  std::string line = change;
  for (const PoolPlan& pool : settings_.plan().pools) {
    if (pool.kind != PoolKind::cpu) continue;
    line += "; pool " + in_quotes(pool.name) + " has " + counted(pool.threads.size(), "worker");
  }
  services_.reporter.log(line);
}

void MachineFollower::follow(const Machine& machine) {
  const Plan plan = settings_.follow(machine, [&](const Config& config, const PoolPlan& placed) {
    ManagedPool& pool = **std::ranges::find(pools_, placed.name, &ManagedPool::name);
    if (pool.state() == State::running) pool.move_to(config, placed);
  });
  services_.callback_threads.move_to(plan.service);
  services_.timers.move_to(services_.placer, plan.service);
}

}  // namespace bulkhead::detail
