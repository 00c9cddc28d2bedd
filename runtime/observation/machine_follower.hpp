#pragma once

#include <string>
#include <vector>

#include "runtime/pools/shutdown.hpp"
#include "runtime/topology/id_mask.hpp"

namespace bulkhead::detail {

/// Keeps a runtime's plan in step with the process's cpuset, affinity and CPU quota.
class MachineFollower {
 public:
  MachineFollower(Services& services, SettingsStore& settings, Pools pools);

  /// Places every pool anew if the machine has changed. The calling thread is the witness of the
  /// process's mask, so it must have that of the thread that made this, and never be pinned. False
  /// if it must be called again, since a `reconfigure` was under way.
  bool look();

 private:
  void follow(const Machine& machine, bool moves_all);

  Services& services_;
  SettingsStore& settings_;
  const std::vector<ManagedPool*> pools_;
  const bool is_wanted_;
  Machine followed_;
  IdMask followed_mask_;  // The witness's.
  bool may_have_lost_pins_ = false;
  std::string last_failure_;
};

}  // namespace bulkhead::detail
