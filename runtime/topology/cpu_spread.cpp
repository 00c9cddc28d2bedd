#include "runtime/topology/cpu_spread.hpp"

#include <sched.h>

#include <algorithm>
#include <tuple>

#include "bulkhead/detail/base/assert.hpp"

namespace bulkhead::detail {

CpuSpread::CpuSpread(const Machine& machine) {
  for (const Machine::Cpu& cpu : machine.cpus) cpus_[cpu.id] = cpu;
}

Machine::Cpu CpuSpread::described(int cpu) const {
  const auto found = cpus_.find(cpu);
  return found != cpus_.end() ? found->second : Machine::Cpu{.id = cpu, .core = cpu};
}

int CpuSpread::emptiest(const Peers& peers) {
  std::map<int, int> on_core;
  for (const auto& [cpu, threads] : peers.on_cpu) on_core[described(cpu).core] += threads;
  // Ties go to the CPUs after the caller's, which is busy and differs from process to process.
  const int here = sched_getcpu();
  const auto crowding = [&](const std::pair<const int, int>& entry) {
    const Machine::Cpu cpu = described(entry.first);
    return std::tuple(entry.second, on_core[cpu.core], cpu.slowness, all_on_cpu_[cpu.id],
                      cpu.id <= here);
  };
  return std::ranges::min_element(peers.on_cpu, {}, crowding)->first;
}

void CpuSpread::count(Peers& peers, int cpu, int change) noexcept {
  peers.on_cpu.find(cpu)->second += change;
  all_on_cpu_.find(cpu)->second += change;
}

CpuSpread::Claim::Claim(CpuSpread& spread, const std::string& pool, const std::vector<int>& mask,
                        std::atomic<bool>& changed)
    : spread_(spread), changed_(changed) {
  BULKHEAD_ASSERT(!mask.empty());
  const std::lock_guard lock(spread.mutex_);
  group_ = spread.groups_.try_emplace({pool, mask}).first;
  Peers& peers = group_->second;
  for (const int cpu : mask) {
    peers.on_cpu.try_emplace(cpu);
    spread.all_on_cpu_.try_emplace(cpu);
  }
  cpu_ = spread.emptiest(peers);
  peers.claims.push_front(this);
  spread.count(peers, cpu_, 1);
}

CpuSpread::Claim::~Claim() {
  const std::lock_guard lock(spread_.mutex_);
  Peers& peers = group_->second;
  peers.claims.remove(this);
  spread_.count(peers, cpu_, -1);
  const auto threads_with = [&](const Claim* claim) {
    return peers.on_cpu.find(claim->cpu_)->second;
  };
  const int too_many = threads_with(this) + 2;
  const auto crowded = std::ranges::find(peers.claims, too_many, threads_with);
  if (crowded != peers.claims.end()) {
    spread_.count(peers, (*crowded)->cpu_.exchange(cpu_), -1);
    spread_.count(peers, cpu_, 1);
    (*crowded)->changed_ = true;
  }
  if (peers.claims.empty()) spread_.groups_.erase(group_);
}

}  // namespace bulkhead::detail
