#include "runtime/pools/managed_pool.hpp"

#include "runtime/base/text.hpp"

namespace bulkhead::detail {

std::uint64_t ManagedPool::unfinished(std::span<ManagedPool* const> pools) noexcept {
  // All closings are read before any opening, so work that hops between pools is not missed.
  std::uint64_t balance = 0;
  for (const ManagedPool* pool : pools) balance -= pool->ledger.closed();
  for (const ManagedPool* pool : pools) balance += pool->ledger.opened();
  return balance;
}

bool ManagedPool::wait_idle(std::span<ManagedPool* const> pools, TimePoint until) noexcept {
  const auto all_idle = [&] { return unfinished(pools) == 0; };
  return pools.empty() || pools[0]->services().idle_watch.wait(all_idle, until);
}

bool ManagedPool::takes_work_from(const JobIdentity& job) const noexcept {
  const Environment& from = job.environment();
  return &from == this || (&from.services() == &services() && services().draining.load());
}

bool ManagedPool::is_follow_up() const noexcept {
  const JobIdentity* job = job_in(this_thread.scope);
  return job != nullptr && takes_work_from(*job);
}

bool ManagedPool::advance(State state) noexcept {
  State seen = this->state();
  while (seen < state) {
    if (state_.compare_exchange_weak(seen, state, seq_cst)) return true;
  }
  return false;
}

void ManagedPool::require_running() const {
  if (state() != State::running) {
    throw UsageError("pool " + in_quotes(name()) + " is " + std::string(to_string(state())) +
                     ": reconfigure it before shutdown");
  }
}

PoolMetrics ManagedPool::metrics() const {
  PoolMetrics metrics;
  metrics.name = name();
  metrics.kind = kind();
  metrics.state = state();
  metrics.stats = stats();
  metrics.capacity = pressure().capacity;
  for (const auto& [slot, times] : services().placer.registry().times_by_slot(name())) {
    metrics.busy += times.busy;
    metrics.cpu_time += times.cpu;
  }
  add_details(metrics);
  return metrics;
}

Stats ManagedPool::stats() const {
  Stats stats;
  ledger.add_outcomes(stats);
  add_gauges(stats);
  stats.submitted = ledger.submitted();
  return stats;
}

}  // namespace bulkhead::detail
