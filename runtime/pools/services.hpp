#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>

#include "bulkhead/config.hpp"
#include "bulkhead/detail/context_values.hpp"
#include "bulkhead/plan.hpp"
#include "bulkhead/settings.hpp"
#include "runtime/probes/probes.hpp"
#include "runtime/scheduler/crew.hpp"
#include "runtime/time/timers.hpp"
#include "runtime/topology/thread.hpp"

namespace bulkhead::detail {

class PoolCore;

/// What the pools of one runtime share. It lives on for as long as any future or file needs it.
class Services {
 public:
  explicit Services(Config config);

  /// Marks the calling thread as one of this runtime's.
  void adopt_thread(Role role) noexcept;

  /// Runs user code on a courier thread, or in place once the runtime has ended.
  void send_by_courier(Runnable& runnable) noexcept;
  /// Runs user code in place if this thread may, else by courier.
  void run_user_code(Runnable& runnable) noexcept;

  void log(std::string_view line) const noexcept;
  void report(const ErrorReport& report, const ContextValues* context) const noexcept;
  /// Calls a user's hook, and reports what it throws.
  template <class Hook>
  void call_hook(std::string_view pool, std::string_view name, Hook&& hook) const noexcept {
    try {
      hook();
    } catch (...) {
      report({pool, name, Status::failed, std::current_exception()}, nullptr);
    }
  }

  Config config() const;
  Plan plan() const;
  std::pair<Config, Plan> config_and_plan() const;
  std::vector<Change> changes() const;
  /// Under one lock: lets `edit` change the settings, places pool `name` anew or at `place`, and
  /// calls `apply` with its placement. If anything throws, the settings stay as they were.
  /// Otherwise what differs in the pool's `list` of settings is recorded and logged.
  void reconfigure(std::string_view name, const std::function<void(Config&)>& edit,
                   const std::function<std::vector<Setting>(Config&, const PoolPlan&)>& list,
                   const std::function<void(const PoolPlan&)>& apply, const PoolPlan* place);

  /// False in the child of a `fork`, where none of the threads exist.
  bool in_own_process() const noexcept { return forks_at_start_ == forks_seen.load(relaxed); }
  void require_own_process() const;

  /// The runtime is being destroyed: ends the threads here, and calls none of its callbacks again.
  void stop() noexcept;
  /// From now on errors and log lines go to standard error: what the callbacks use may be gone.
  void drop_callbacks() noexcept { stopped_.store(true); }

 private:
  static inline constinit std::atomic<unsigned> forks_seen{0};

  unsigned forks_at_start_;
  std::function<void(const ErrorReport&)> on_error_;
  std::function<void(std::string_view)> log_;
  std::atomic<bool> stopped_{false};

  mutable std::mutex settings_lock_;
  Config config_;
  Plan plan_;
  std::list<Change> changes_;

 public:
  Placer placer;
  Probes probes;
  std::vector<int> node_ids;  ///< The kernel's number for each `Affinity::node`.
  /// Where blocking jobs go to fork. Null if there is no compute pool.
  PoolCore* first_compute_pool = nullptr;
  /// The whole runtime is shutting down, so a job of any pool may still use any other.
  std::atomic<bool> draining{false};
  // A pool that falls idle while `idle_watchers` is not zero bumps `idle_events` and wakes them.
  std::atomic<unsigned> idle_watchers{0};
  NativeSync::Word idle_events{0};

 private:
  Crew courier_;

 public:
  Timers timers;
};

}  // namespace bulkhead::detail
