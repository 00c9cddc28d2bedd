#include "runtime/pools/circular_wait.hpp"

#include <algorithm>
#include <vector>

#include "runtime/pools/blocking_queue.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {

void break_circular_wait(BlockingQueue& own, BlockedThread& thread) noexcept try {
  std::vector<const BlockingQueue*> reached{&own};
  for (std::size_t next = 0; next < reached.size(); ++next) {
    const auto needs = reached[next]->needs_if_stuck();
    if (!needs) continue;
    for (const Ref<Job>& job : *needs) {
      if (!may_lack_thread(*job)) continue;
      const auto* queue = static_cast<const BlockingQueue*>(&PoolCore::of(*job).queue());
      if (std::ranges::count(reached, queue) == 0) reached.push_back(queue);
      if (queue != &own) continue;
      job->note_blocked(thread);  // If it is queued, it now waits for a thread alone.
      if (own.try_stand_in_for(thread, *job)) return;
    }
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the log will tell of the bound
}

}  // namespace bulkhead::detail
