#pragma once

#include <optional>

#include "runtime/probes/probes.hpp"
#include "runtime/scheduler/turn_hooks.hpp"
#include "runtime/threads/thread_registry.hpp"

namespace bulkhead::detail {

/// Tells every observer that the calling thread runs a piece of a job, for as long as this lives:
/// the thread's record, the trace, the profile and the pool's hooks. While the last three are off,
/// they cost one predictable branch at each end.
class [[nodiscard]] ObservedTurn {
 public:
  /// `record` is the thread's, or null if the turn lies inside other work of that thread.
  /// `runnable` is null for a stolen fork.
  [[gnu::always_inline]] ObservedTurn(Probes& probes, ThreadRecord* record, StopScope* scope,
                                      const Runnable* runnable) noexcept
      : probes_(probes), record_(record) {
    if (probes.switches.is_any_on()) [[unlikely]] {
      begin(scope, runnable);
    }
    if (record != nullptr) record->begin_turn(job_in(scope));
  }
  ObservedTurn(const ObservedTurn&) = delete;
  ObservedTurn& operator=(const ObservedTurn&) = delete;

  [[gnu::always_inline]] ~ObservedTurn() {
    if (record_ != nullptr) record_->end_turn();
    // Pairs with the heavy fence that follows the start of a trace or a profile. Either this thread
    // sees the switch, or the starter sees that the turn has ended.
    NativeSync::light_fence();
    if (has_begun_ || probes_.switches.is_any_on()) [[unlikely]] {
      end();
    }
  }

 private:
  struct Observers {
    unsigned trace = 0;  ///< The number of the one that saw it begin.
    std::optional<ProfilePause> outer_work;
    std::optional<TurnHooks> hooks;
  };

  void begin(StopScope* scope, const Runnable* runnable) noexcept;
  void end() noexcept;

  Probes& probes_;
  ThreadRecord* record_;
  bool has_begun_ = false;
  union {
    Observers observers_;  // From `begin` to `end`.
  };
};

}  // namespace bulkhead::detail
