#pragma once

#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/detail/time/timer.hpp"

namespace bulkhead::detail {

enum class Shielded : bool { no, yes };

/// A scope that stops itself at its deadline, and is current while it lives.
class TimedScope : private Timer {
 public:
  /// The sooner of `timeout` and `until` holds.
  TimedScope(Duration timeout, TimePoint until, Shielded shielded);
  ~TimedScope();

 private:
  friend struct DebugLayout;

  static WaitInfo describe_shield(const StopListener& marker);

  StopScope scope_{this_thread.scope};
  InScope entered_{&scope_};
  // A shield is not among its caller's scopes, so this lets a dump or a blocked thread find it.
  struct Marker : ListedWait {
    const StopScope* shielded = nullptr;
  } marker_;
};

}  // namespace bulkhead::detail
