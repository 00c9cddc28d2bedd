#pragma once

#include <cstdint>
#include <new>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/probes/dependencies.hpp"
#include "bulkhead/detail/scheduler/demand.hpp"
#include "bulkhead/detail/scheduler/fork.hpp"
#include "bulkhead/detail/scheduler/steal_deque.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead::detail {

struct SpawnFrame;

/// The part of a worker that forking code inlines. Both deques hold work of one job only.
struct WorkQueues {
  StealDeque<Fork> forks;
  StealDeque<Runnable> runnables;
  Demand<> demand;
  /// The base-2 logarithm of the pool's size, rounded up, and at least 1. Only a hint.
  std::atomic<unsigned> fork_levels{1};

  // Private to the owner.
  alignas(cache_line) SpawnFrame* spawn_frame = nullptr;
  std::uint64_t next_look_around = 0;  ///< In `rough_ticks`.
  const Fork* long_chunked = nullptr;  ///< The rest of a loop with long chunks. Only to compare.

  /// Owner only. Throws bad_alloc, with nothing offered, if the deque cannot grow.
  template <class T>
  void offer(StealDeque<T>& deque, T& item) {
    BULKHEAD_ASSERT(this == this_thread.queues);
    deque.push(&item);
    meet_demand();
  }

  /// After each push.
  void meet_demand() noexcept {
    if (demand.raised()) [[unlikely]] {
      answer_demand();
    }
  }

  void answer_demand() noexcept;

  /// Tells thieves that all the forks on offer are worth a steal.
  void invite_thieves() noexcept;

  /// After several pushes, which have seen to one searcher: wakes another, if one sleeps.
  void call_more_thieves() noexcept;

  /// About how long a steal takes in this pool. A thief tells it when its own has ended.
  std::uint64_t steal_ticks() const noexcept;
  void time_steal(std::uint64_t now) noexcept;

  /// Whether more forks would reach idle workers sooner.
  bool is_short_of_forks() const noexcept { return forks.size() < fork_levels.load(relaxed); }

  /// Returns once thieves have opened `latch`. Meanwhile runs only work forked under it.
  void await_stolen(ForkLatch<>& latch) noexcept;
  /// Tells observers that the caller goes on after work that thieves had a part in.
  void note_join() noexcept;

  /// For a thief inside `Fork::run_stolen`: whether it should set the fork aside and return,
  /// because other work waits.
  bool must_step_out(std::uint64_t now) noexcept {
    return now >= next_look_around && look_around();
  }
  bool look_around() noexcept;

  /// Prepares to set `fork` aside as part of the work that this worker is running.
  void describe(SetAside& entry, Fork& fork) const noexcept;

  std::size_t pool_size() const noexcept;
};

/// False if the deque cannot grow.
[[gnu::always_inline]] inline bool try_offer(WorkQueues& queues, Runnable& runnable) noexcept {
  try {
    queues.runnables.note_push();
    queues.offer(queues.runnables, runnable);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void offer_runnable_slowly(Runnable& runnable) noexcept;

/// Makes more of the current job runnable: on the worker's own deque where there is one.
[[gnu::always_inline]] inline void offer_runnable(Runnable& runnable) noexcept {
  WorkQueues* queues = this_thread.fast_queues;
  if (queues == nullptr || !try_offer(*queues, runnable)) [[unlikely]] {
    offer_runnable_slowly(runnable);
  }
}

}  // namespace bulkhead::detail
