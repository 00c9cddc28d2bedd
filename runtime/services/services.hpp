#pragma once

#include <atomic>
#include <vector>

#include "bulkhead/config.hpp"
#include "bulkhead/plan.hpp"
#include "runtime/probes/probes.hpp"
#include "runtime/services/callback_threads.hpp"
#include "runtime/services/ledger.hpp"
#include "runtime/services/owning_process.hpp"
#include "runtime/services/reporter.hpp"
#include "runtime/threads/thread.hpp"
#include "runtime/time/timers.hpp"

namespace bulkhead::detail {

class JobPool;

/// What the pools of one runtime share. It lives on for as long as any future or file needs it.
class Services {
 public:
  Services(const Config& config, const Plan& plan);

  /// Marks the calling thread as one of this runtime's.
  void adopt_thread(Role role) noexcept;

  /// The runtime is being destroyed: ends the threads here, and calls none of its callbacks again.
  void stop() noexcept;

  OwningProcess process;
  Reporter reporter;
  Placer placer;
  Probes probes;
  IdleWatch idle_watch;
  std::vector<int> node_ids;  ///< The kernel's number for each `Affinity::node`.
  /// Where blocking jobs go to fork. Null if there is no compute pool.
  JobPool* first_compute_pool = nullptr;
  /// The whole runtime is shutting down, so a job of any pool may still use any other.
  std::atomic<bool> draining{false};
  // Last, since their threads use the rest.
  CallbackThreads callback_threads;
  Timers timers;
};

}  // namespace bulkhead::detail
