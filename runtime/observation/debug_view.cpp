#include "runtime/observation/debug_view.hpp"

#include <cstddef>

#include "bulkhead/detail/cancel/timed_scope.hpp"
#include "bulkhead/detail/jobs/shared_outcome.hpp"
#include "bulkhead/detail/scheduler/branches.hpp"
#include "runtime/pools/pool_core.hpp"

// Both compilers give offsets in any class without virtual bases.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"

namespace bulkhead::detail {

/// Offsets and values by name. A list starts with its first item, and a link ends with the next.
struct DebugLayout {
  struct Entry {
    const char* name;
    std::size_t value;
  };
  using Pools = List<DebugView::Pool, &DebugView::Pool::link>;
  using JobShard = Shards<RunningJobs::Shard>::Shard;

  static constexpr std::size_t next = sizeof(void*);
  static constexpr Entry entries[] = {
      {"Pool.name", offsetof(DebugView::Pool, name)},
      {"Pool.shards", offsetof(DebugView::Pool, shards)},
      {"Pool.next", offsetof(DebugView::Pool, link) + next},
      {"shard_count", shard_count},
      {"JobShard.size", sizeof(JobShard)},
      {"JobShard.jobs", offsetof(JobShard, jobs)},
      {"JobShard.newest", offsetof(JobShard, newest)},
      {"Completion.state", offsetof(Completion, slot.state_)},
      {"Completion.done", CompletionSlot<Callback>::done},
      {"Completion.status", offsetof(Completion, status)},
      {"Completion.observed", offsetof(Completion, observed)},
      {"SharedOutcome.source", offsetof(SharedOutcome, source_)},
      {"Job.next", offsetof(Job, link) + next},
      {"Job.extras", offsetof(Job, extras)},
      {"Job.root", offsetof(Job, root)},
      {"Job.unstoppable", offsetof(Job, unstoppable)},
      {"JobExtras.name", offsetof(JobExtras, name)},
      {"Scope.job", offsetof(StopScope, job)},
      {"Scope.listener", offsetof(StopScope, on_stop) - offsetof(StopListener, on_stop)},
      {"Scope.link", offsetof(StopScope, link_)},
      {"Scope.linked", static_cast<std::size_t>(ScopeLink<>::State::made)},
      {"Scope.first_list", offsetof(StopScope, listeners_.first)},
      {"Scope.more_lists", offsetof(StopScope, listeners_.by_thread)},
      {"ListShard.size", sizeof(Shards<ListenerList>::Shard)},
      {"List.first", offsetof(ListenerList, listeners)},
      {"Listener.on_stop", offsetof(StopListener, on_stop)},
      {"Listener.describe", offsetof(StopListener, describe)},
      {"Listener.next", offsetof(StopListener, link) + next},
      {"Listener.waiter", offsetof(ListedWait, waiter)},
      {"Shield.scope", offsetof(TimedScope::Marker, shielded)},
      {"Promise.parent", offsetof(PromiseBase, parent)},
      {"Promise.on_end", offsetof(PromiseBase, on_end)},
      {"Promise.error", offsetof(PromiseBase, error)},
      {"Promise.site", offsetof(PromiseBase, site)},
      {"Promise.kind", offsetof(PromiseBase, kind)},
      {"Promise.spawned", static_cast<std::size_t>(TaskKind::spawned)},
      {"Runnable.run", offsetof(Runnable, run)},
      {"SpawnedTask.group_task", offsetof(SpawnedTask, group_task)},
      {"Branch.group", offsetof(Branch, group)},
      {"BranchGroup.parent", offsetof(BranchGroup, parent_)},
      {nullptr, 0},
  };

  static const void* shards_of(const PoolCore& pool) noexcept { return &pool.running.shards_; }

  // The script knows these four words by their order.
  const Entry* table = entries;
  void (*end_branch)(Runnable&) noexcept = &BranchGroup::end_branch;
  WaitInfo (*describe_shield)(const StopListener&) = &TimedScope::describe_shield;
  Pools pools;

  Lock lock;
};

#pragma GCC diagnostic pop

extern "C" {
[[gnu::used]] constinit DebugLayout bulkhead_debug_layout;
}

DebugView::DebugView(Pools pools) {
  for (const ManagedPool* pool : pools) {
    if (const auto* core = dynamic_cast<const PoolCore*>(pool)) {
      pools_.push_back({core->name().c_str(), DebugLayout::shards_of(*core), {}});
    }
  }
  const Locked locked(bulkhead_debug_layout.lock);
  for (Pool& pool : pools_) bulkhead_debug_layout.pools.push_back(pool);
}

DebugView::~DebugView() {
  const Locked locked(bulkhead_debug_layout.lock);
  for (Pool& pool : pools_) bulkhead_debug_layout.pools.remove(pool);
}

}  // namespace bulkhead::detail
