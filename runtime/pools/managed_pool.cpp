#include "runtime/pools/managed_pool.hpp"

#include "runtime/pools/pool_core.hpp"
#include "runtime/scheduler/futex.hpp"
#include "runtime/text.hpp"

namespace bulkhead::detail {

void ManagedPool::close(std::uint64_t pieces) noexcept {
  Services& shared = services();
  note_release(&closed_);
  // With `wait_idle`: either the watcher sees this count, or this sees the watcher.
  const std::uint64_t closed = closed_.fetch_add(pieces, seq_cst) + pieces;
  if (shared.idle_watchers.load(seq_cst) != 0 && closed == opened_.load(seq_cst)) {
    shared.idle_events.fetch_add(1, seq_cst);
    NativeSync::wake(shared.idle_events);
  }
}

bool ManagedPool::is_idle() const noexcept {
  const std::uint64_t closed = closed_.load(seq_cst);
  return closed == opened_.load(seq_cst);
}

bool ManagedPool::wait_idle(std::span<ManagedPool* const> pools, TimePoint until) noexcept {
  // All `closed_` are read before any `opened_`, so work that hops between pools is not missed.
  auto all_idle = [&] {
    std::uint64_t balance = 0;
    for (const ManagedPool* pool : pools) balance -= pool->closed_.load(seq_cst);
    for (const ManagedPool* pool : pools) balance += pool->opened_.load(seq_cst);
    return balance == 0;
  };
  if (pools.empty()) return true;
  Services& shared = pools[0]->services();
  shared.idle_watchers.fetch_add(1, seq_cst);
  bool idle = false;
  for (bool in_time = true;;) {
    const std::uint32_t events = shared.idle_events.load(seq_cst);
    idle = all_idle();
    if (idle || !in_time) break;
    in_time = futex_wait_until(shared.idle_events, events, until);
  }
  shared.idle_watchers.fetch_sub(1, relaxed);
  for (const ManagedPool* pool : pools) note_acquire(&pool->closed_);
  return idle;
}

bool ManagedPool::is_follow_up() const noexcept {
  const Job* job = current_job();
  if (job == nullptr) return false;
  return job->pool == this || (&job->pool->services() == &services() && services().draining.load());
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
  for (const auto& [seat, times] : services().placer.census().times_by_seat(name())) {
    metrics.busy += times.busy;
    metrics.cpu_time += times.cpu;
  }
  add_details(metrics);
  return metrics;
}

Stats ManagedPool::stats() const {
  Stats stats;
  const std::array totals{&stats.ok, &stats.failed, &stats.rejected, &stats.timed_out,
                          &stats.cancelled};
  for (const Outcomes& shard : outcomes_) {
    for (std::size_t i = 0; i < totals.size(); ++i) *totals[i] += shard.by_status[i].load(seq_cst);
  }
  add_gauges(stats);
  stats.submitted = opened_.load(seq_cst);
  return stats;
}

}  // namespace bulkhead::detail
