#pragma once

#include <cstddef>
#include <iosfwd>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "bulkhead/config.hpp"
#include "bulkhead/detail/base/call_ref.hpp"
#include "bulkhead/dump.hpp"
#include "bulkhead/io_pool.hpp"
#include "bulkhead/metrics.hpp"
#include "bulkhead/plan.hpp"
#include "bulkhead/pool.hpp"
#include "bulkhead/profile.hpp"
#include "bulkhead/settings.hpp"

namespace bulkhead {

/// Owns the pools, the timers and their threads. There is no global one. Any thread may call
/// anything, unless a call says otherwise. In the child of a `fork`, calls throw `UsageError`.
class Runtime {
 public:
  /// Pools "cpu", "io" and "blocking", sized from the machine.
  Runtime();
  /// Starts the threads. Throws `UsageError` for a bad setting, and std::system_error if a thread
  /// cannot start, or the system denies what `Config::strict` asks for.
  explicit Runtime(Config config);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// Drains without a limit, logging what it waits for. During unwinding it cancels first.
  ~Runtime();

  /// Without a name, the first pool of the kind. Throws `UsageError` if there is no such pool.
  CpuPool& cpu(std::string_view name = {});
  IoPool& io(std::string_view name = {});
  BlockingPool& blocking(std::string_view name = {});

  /// `cpu().run`.
  template <Work W>
  detail::WorkResult<W> run(W&& work, const JobOptions& options = {}) {
    return cpu().run(std::forward<W>(work), options);
  }
  template <class Options = JobOptions, class... Rest>
  void run(detail::NotWork, Options&& = {}, Rest&&...);

  /// Where the threads are, why, and what the system refused.
  Plan plan() const;

  /// The settings as they were given: a size of 0 still means "from the machine".
  Config config() const;
  /// Applies the settings of all pools, or throws and applies none. The pools must be the same ones
  /// in the same order, and `io_cores` and `strict` as they were. The rest of `config` is not read.
  void reconfigure(const Config& config);
  /// The last 1,000 settings that were changed, the oldest first.
  std::vector<Change> changes() const;

  // These six may be called from any thread, and answer even when every pool is stuck.

  /// The counts and times of every pool.
  Metrics metrics() const;
  /// Every thread and every unfinished job, and what each is doing.
  Dump dump() const;
  /// Each thread keeps its newest events, at 64 bytes each. Throws `UsageError` if a trace is under
  /// way.
  void start_trace(std::size_t events_per_thread = 65536);
  /// Writes Chrome trace JSON, which Perfetto opens. Throws `UsageError` if no trace is under way.
  void stop_trace(std::ostream& out);

  /// Times all of this runtime's jobs, and the threads that submit them, until `stop_profile`.
  /// Throws `UsageError` if a profile is under way, in any runtime of the process.
  void start_profile();
  /// Throws `UsageError` if none is.
  Profile stop_profile();

  /// Calls `run`, drops its value, and gives the work and span of that job and of all that it
  /// starts. Other jobs go on, and are left out. Throws what `run` and `start_profile` throw.
  template <Work W>
  Profile profile(W&& work, const JobOptions& options = {}) {
    const auto call = [&] { static_cast<void>(run(std::forward<W>(work), options)); };
    return profile_call(detail::CallRef(call));
  }

  /// Sends a line to `Config::log`.
  void log(std::string_view line) const noexcept;

  /// The time on the clock that deadlines follow.
  TimePoint now() const noexcept;

  /// That of the pool whose shutdown has come least far.
  State state() const noexcept;

  /// Refuses outside work, cancels daemon and periodic jobs, and lets the rest finish. After
  /// `grace` it cancels what is left and waits a short while longer. Throws `UsageError` in a job
  /// or a callback of this runtime, and on any compute worker.
  ShutdownReport shutdown(Duration grace);
  /// `shutdown` without a grace.
  ShutdownReport shutdown_now() { return shutdown({}); }

 private:
  struct Parts;

  Profile profile_call(detail::CallRef call);

  std::unique_ptr<Parts> parts_;
};

}  // namespace bulkhead
