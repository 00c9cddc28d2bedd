#include "runtime/pools/circular_wait.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "runtime/pools/blocking_queue.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {

void break_circular_wait(BlockingQueue& own, BlockedThread& thread) noexcept try {
  std::map<BlockingQueue*, std::optional<BlockingQueue::Standstill>> seen;
  const auto standstill_of = [&](BlockingQueue& queue) -> const auto& {
    const auto [entry, is_new] = seen.try_emplace(&queue);
    if (is_new) entry->second = queue.standstill();
    return entry->second;
  };
  std::vector<BlockingQueue*> reached{&own};
  for (std::size_t next = 0; next < reached.size(); ++next) {
    const auto& from = standstill_of(*reached[next]);
    if (!from) return;
    for (const Ref<Job>& job : from->needs) {
      PoolCore& pool = PoolCore::of(*job);
      auto& queue = static_cast<BlockingQueue&>(pool.queue());
      if (const auto& to = standstill_of(queue); !to || !to->holds_up(*job)) continue;
      if (std::ranges::count(reached, &queue) == 0) reached.push_back(&queue);
      if (&queue != &own) continue;
      pool.inherit(*job, nullptr);  // It then waits for a thread alone.
      if (own.try_stand_in_for(thread, *job)) return;
    }
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the log will tell of the bound
}

}  // namespace bulkhead::detail
