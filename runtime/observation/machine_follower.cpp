#include "runtime/observation/machine_follower.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/topology/layout.hpp"
#include "runtime/topology/plan_text.hpp"
#include "runtime/topology/replan.hpp"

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
      followed_(services.placer.first_machine()),
      followed_mask_(settings.creators_mask) {}

bool MachineFollower::look() {
  if (!is_wanted_ || services_.draining.load()) return true;
  IdMask mask = IdMask::of_this_thread();
  // Programs and OpenMP pin and free the main thread for its own sake, so that alone is no change.
  const bool has_new_mask = mask != followed_mask_;
  Machine machine = detect_again(followed_, has_new_mask);
  // After a failure some pools may be elsewhere, even if the machine is as it was.
  const bool is_settled = last_failure_.empty();
  if (!machine.is_this_host || (is_settled && summary_of(machine) == summary_of(followed_)))
    return true;
  const std::string change = "the process now has " + summary_of(machine);
  try {
    const std::unique_lock locked(settings_.changing_all, std::try_to_lock);
    if (!locked) return false;
    // What changes the witness's mask may have wiped every pin.
    may_have_lost_pins_ |= has_new_mask;
    follow(machine, may_have_lost_pins_);
  } catch (const std::exception& failure) {
    const std::string line = change + ", but the pools cannot follow: " + failure.what();
    if (std::exchange(last_failure_, line) != line) services_.reporter.log(line);
    return true;
  }
  followed_ = std::move(machine);
  followed_mask_ = std::move(mask);
  may_have_lost_pins_ = false;
  last_failure_.clear();
  std::string line = change;
  for (const PoolPlan& pool : settings_.plan().pools) {
    if (pool.kind != PoolKind::cpu) continue;
    line += "; pool " + in_quotes(pool.name) + " has " + counted(pool.threads.size(), "worker");
  }
  services_.reporter.log(line);
  return true;
}

void MachineFollower::follow(const Machine& machine, bool moves_all) {
  const Plan plan =
      settings_.follow(machine, moves_all, [&](const Config& config, const PoolPlan& placed) {
        ManagedPool& pool = **std::ranges::find(pools_, placed.name, &ManagedPool::name);
        if (pool.state() == State::running) pool.move_to(config, placed);
      });
  services_.callback_threads.move_to(plan.service);
  services_.timers.move_to(services_.placer, plan.service);
}

}  // namespace bulkhead::detail
