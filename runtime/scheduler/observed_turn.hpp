#pragma once

#include "bulkhead/detail/base/call_ref.hpp"
#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "runtime/probes/probes.hpp"
#include "runtime/threads/thread_registry.hpp"

namespace bulkhead::detail {

/// A piece of a job that a thread is about to run.
struct Turn {
  ThreadRecord* record;  ///< The thread's, or null if the turn lies inside its other work.
  StopScope* scope;
  const Runnable* runnable;  ///< Null for a stolen fork.
};

/// The slow path of `observe_turn`.
void run_under_observers(Probes& probes, Turn turn, CallRef work) noexcept;
/// For observers that began during an outermost turn, or have ended.
void end_turn_for_observers(Probes& probes) noexcept;

/// Calls `work`, and tells every observer: the thread's record, the trace, the profile and the
/// pool's hooks. While the last three are off, they cost a few predictable branches.
template <class Work>
[[gnu::always_inline]] inline void observe_turn(Probes& probes, Turn turn, Work work) noexcept {
  if (probes.switches.is_any_on()) [[unlikely]] {
    Work in_memory = work;
    return run_under_observers(probes, turn, CallRef(in_memory));
  }
  if (turn.record == nullptr) return work();
  turn.record->begin_turn(job_in(turn.scope));
  work();
  turn.record->end_turn();
  if (probes.switches.is_any_on() || own_strand != nullptr) [[unlikely]] {
    end_turn_for_observers(probes);
  }
}

}  // namespace bulkhead::detail
