#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "io/file_table.hpp"
#include "io/local_devices.hpp"
#include "io/operation_core.hpp"
#include "runtime/pools/managed_pool.hpp"
#include "runtime/threads/elastic_threads.hpp"
#include "runtime/threads/placed.hpp"

namespace bulkhead::detail {

/// What a reactor has to add to its pool's counters.
struct IoTally {
  std::int64_t held = 0;
  std::int64_t queued = 0;
  std::int64_t working = 0;
  std::uint64_t ended = 0;
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
};

/// The inside of an `IoPool`: admits operations, and routes each to a reactor near its caller.
///
/// The reactors are replaced as a set. Invariant: a thread is counted in `routing_` before it reads
/// `current_` and until it is done with the reactor, and `replace` writes `current_` before it
/// waits to see each count at zero. So nothing reaches a reactor after it is told to retire.
class IoCore final : public ManagedPool {
 public:
  IoCore(const RuntimeParts& runtime, const IoPoolConfig& config, const Plan& plan);
  ~IoCore() override;

  std::shared_ptr<IoCore> share() { return std::static_pointer_cast<IoCore>(shared_from_this()); }

  /// False if the operation has ended already. If not, it will be sent to its `target`.
  bool submit(OperationCore& op) noexcept;

  /// Has `launch` run by a thread that is fit to start a program. False after a shutdown. Throws
  /// std::system_error if there is no such thread.
  bool post_spawn(Runnable& launch);

  IoBackend backend() const;
  void reconfigure(const IoPoolConfig& config);
  void move_to(const Config& config, const PoolPlan& plan) override;

  // For reactors.
  bool is_strict() const noexcept { return is_strict_; }
  Status stop_reason(const OperationCore& op) const noexcept;
  /// False if the threads have been stopped.
  bool route(OperationCore& op) noexcept;
  /// Makes and ends a close for which the pool has no thread. A callback thread always exists.
  void close_on_callback_thread(OperationCore& op) noexcept;
  void publish(const IoTally& tally) noexcept;

  Pressure pressure() const noexcept override;
  std::vector<RunningJob> running_jobs() const override;
  void begin_drain() noexcept override {}
  void evict_waiting() noexcept override {}
  void cancel_running() noexcept override;
  std::vector<UnstartedJob> collect_unstarted() override { return {}; }
  void stop_threads() noexcept override;

  FileTable files;
  /// Of files, on all the reactors.
  alignas(cache_line) std::atomic<std::uint64_t> closes_begun{0};
  std::atomic<std::uint64_t> closes_ended{0};
  alignas(cache_line) LocalDevices local_devices;
  /// Whether the log has said that the kernel cut a socket's send buffer, and its receive buffer.
  std::array<std::atomic<bool>, 2> has_logged_cut{};

 private:
  struct Reactors;
  struct Routing {
    std::atomic<unsigned> threads{0};
  };

  std::unique_ptr<Reactors> start_reactors(const IoPoolConfig& config, const PoolPlan& plan);
  std::size_t choose_reactor(Reactors& set, OperationCore& op) const noexcept;
  void restart(const IoPoolConfig& config, const PoolPlan& plan);
  void replace(std::unique_ptr<Reactors> next) noexcept;
  bool outlasts(const StopScope* scope) const noexcept;
  bool admits(const StopScope* scope) const noexcept;
  void add_gauges(Stats& stats) const override;
  void add_details(PoolMetrics& metrics) const override;
  void keep_times_of(const Reactors& set) noexcept;

  const Machine machine_;
  const bool is_strict_;
  std::atomic<bool> is_cancelled_{false};
  std::atomic<Reactors*> current_{nullptr};
  Shards<Routing> routing_;

  alignas(cache_line) std::atomic<std::int64_t> held_{0};
  std::atomic<std::int64_t> queued_{0};
  std::atomic<std::int64_t> most_queued_{0};
  std::atomic<std::int64_t> working_{0};
  std::atomic<std::int64_t> depth_{0};  // Of all the rings.
  std::atomic<std::uint64_t> bytes_read_{0};
  std::atomic<std::uint64_t> bytes_written_{0};
  std::atomic<std::size_t> threads_{0};
  std::atomic<IoBackend> backend_{IoBackend::fallback};

  mutable std::mutex sets_lock_;
  Timing retired_;
  std::vector<std::unique_ptr<Reactors>> sets_;  // The current one, and those still retiring.
  // They have the process's priority, whatever the pool's is. They stay, because a child may have
  // asked to die with the thread that started it.
  ElasticThreads spawners_;
};

}  // namespace bulkhead::detail
