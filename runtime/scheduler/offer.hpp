#pragma once

#include <new>

#include "bulkhead/detail/work_queues.hpp"

namespace bulkhead::detail {

/// Makes more of the current job runnable: on the worker's own deque where there is one.
inline void offer_runnable(Runnable& runnable) noexcept {
  if (WorkQueues* queues = this_thread.queues) [[likely]] {
    try {
      queues->runnables.note_push();
      return queues->offer(queues->runnables, runnable);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the pool's queue takes it
    }
  }
  this_thread.home.schedule(runnable);
}

}  // namespace bulkhead::detail
