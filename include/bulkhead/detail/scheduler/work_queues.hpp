#pragma once

#include <new>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/scheduler/demand.hpp"
#include "bulkhead/detail/scheduler/fork_latch.hpp"
#include "bulkhead/detail/scheduler/steal_deque.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead::detail {

/// A branch of `join`. It lives on the forker's stack.
struct Fork {
  void (*run)(Fork&) noexcept;
  StopScope* scope;
  ForkLatch<> latch;
};

/// The part of a worker that forking code inlines. Both deques hold work of one job only.
struct WorkQueues {
  StealDeque<Fork> forks;
  StealDeque<Runnable> runnables;
  Demand<> demand;

  /// Owner only. Throws bad_alloc, with nothing offered, if the deque cannot grow.
  template <class T>
  void offer(StealDeque<T>& deque, T& item) {
    BULKHEAD_ASSERT(this == this_thread.queues);
    deque.push(&item);
    if (demand.raised()) [[unlikely]] {
      answer_demand();
    }
  }

  void answer_demand() noexcept;

  /// Returns once a thief has finished `fork`. Meanwhile runs only work forked under it.
  void await_stolen(Fork& fork) noexcept;

  std::size_t pool_size() const noexcept;
};

/// Makes more of the current job runnable: on the worker's own deque where there is one.
[[gnu::always_inline]] inline void offer_runnable(Runnable& runnable) noexcept {
  if (WorkQueues* queues = this_thread.queues) [[likely]] {
    try {
      queues->runnables.note_push();
      return queues->offer(queues->runnables, runnable);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the pool's queue takes it
    }
  }
  BULKHEAD_ASSERT(this_thread.target.executor != nullptr);
  this_thread.target.schedule(runnable);
}

}  // namespace bulkhead::detail
