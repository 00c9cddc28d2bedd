#include "runtime/pools/shutdown.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

// How long cancelled jobs have to unwind before they are named as stuck.
constexpr Duration unwind_period = std::chrono::milliseconds(500);

TimePoint from_now(Duration length) { return length.after(std::chrono::steady_clock::now()); }

/// Waits out that period, and beyond it for as long as work keeps ending: a million jobs need more
/// time than one. True if the pools are idle.
bool await_unwinding(Pools pools) noexcept {
  constexpr Duration look = std::chrono::milliseconds(100);
  const TimePoint at_least = from_now(unwind_period);
  for (std::uint64_t before = ManagedPool::unfinished(pools);
       !ManagedPool::wait_idle(pools, from_now(look));) {
    const std::uint64_t left = ManagedPool::unfinished(pools);
    if (left >= std::exchange(before, left) && from_now({}) >= at_least) return false;
  }
  return true;
}

template <class T>
void append(std::vector<T>& all, std::vector<T> more) {
  std::ranges::move(more, std::back_inserter(all));
}

}  // namespace

void require_outside(Pools pools, const char* call) {
  require_may_block(call, "a thread outside the runtime, such as main");
  for (ManagedPool* pool : pools) {
    pool->services().process.require_current();
    auto* core = dynamic_cast<PoolCore*>(pool);
    const bool in_callback = this_thread.services == &pool->services() && current_job() == nullptr;
    if (in_callback || (core != nullptr && core->enclosing_job() != nullptr)) {
      throw UsageError(std::string(call) +
                       " would wait for its own caller: call it from a thread outside the runtime");
    }
  }
}

void begin_drain(Pools pools) noexcept {
  for (ManagedPool* pool : pools) pool->advance(State::draining);
  for (ManagedPool* pool : pools) pool->begin_drain();
}

void cancel_all(Pools pools) noexcept {
  // In this order, so that a thread freed by a cancel cannot start what should be handed back.
  for (ManagedPool* pool : pools) pool->advance(State::cancelling);
  for (ManagedPool* pool : pools) pool->evict_waiting();
  for (ManagedPool* pool : pools) pool->cancel_running();
}

void stop_idle(Pools pools) noexcept {
  for (ManagedPool* pool : pools) pool->advance(State::stopped);
  for (ManagedPool* pool : pools) pool->mark_threads_stopping();
  // A continuation may have slipped in since the pools were seen idle.
  ManagedPool::wait_idle(pools, TimePoint::max());
  for (ManagedPool* pool : pools) pool->stop_threads();
}

std::vector<RunningJob> running_in(Pools pools) {
  std::vector<RunningJob> jobs;
  for (const ManagedPool* pool : pools) append(jobs, pool->running_jobs());
  return jobs;
}

ShutdownReport shut_down(Pools pools, Duration grace) {
  ShutdownReport report;
  if (grace <= Duration()) {
    report.drained = std::ranges::all_of(pools, &ManagedPool::is_idle);
  } else {
    begin_drain(pools);
    report.drained = ManagedPool::wait_idle(pools, from_now(grace));
  }
  cancel_all(pools);
  const bool idle = await_unwinding(pools);
  if (!idle) report.stuck = running_in(pools);
  for (ManagedPool* pool : pools) {
    append(report.unstarted, pool->collect_unstarted());
    pool->advance(State::stopped);
    if (!idle && !pool->is_idle()) pool->has_stuck_jobs = true;
  }
  // A stuck job may yet wake, and use any pool to finish shielded work or to close its files.
  if (idle) stop_idle(pools);
  return report;
}

}  // namespace bulkhead::detail
