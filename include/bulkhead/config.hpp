#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/await_site.hpp"
#include "bulkhead/duration.hpp"
#include "bulkhead/errors.hpp"
#include "bulkhead/watch.hpp"
#include "bulkhead/when_full.hpp"

namespace bulkhead {

class ManualClock;
struct Machine;

/// User code that a pool calls on its own threads. A hook that throws is reported to `on_error`.
struct Hooks {
  std::function<void()> thread_start{};
  std::function<void()> thread_stop{};
  std::function<void(std::string_view job)> before_job{};
  std::function<void(std::string_view job, Status)> after_job{};
  /// A thread takes up work of a job: its start, what follows a wait, or a stolen fork. The job's
  /// context is in force. Each call is followed by one of `on_suspend` on the same thread, before
  /// the next, so the pair can keep a thread-local up to date.
  std::function<void(std::string_view job)> on_resume{};
  std::function<void(std::string_view job)> on_suspend{};
};

// In every kind of pool: `cpus` and `nodes` hold the kernel's numbers and, left empty, leave the
// choice to the plan; `nice` left out is the plan's choice too.

/// Of every thread that runs a pool.
inline constexpr std::size_t default_stack_size = std::size_t{8} << 20;

/// A ceiling on memory, set above what programs reach, since waiters that hold every permit keep
/// out the job that would wake them.
inline constexpr std::size_t default_max_active = std::size_t{1} << 22;

/// Under `WhenFull::wait`, a pool keeps this many jobs waiting for room while their submitters go
/// on, and as many delayed jobs. It rejects the next, and `on_error` hears of that.
inline constexpr std::size_t max_waiting_jobs = std::size_t{1} << 21;

/// What each worker is pinned to. With CPUs to spare, or too few, `cpu` is as `node`.
enum class Pin : unsigned char {
  cpu,
  cache,  ///< The pool's CPUs under one last-level cache.
  node,   ///< The pool's CPUs on one NUMA node.
  none,   ///< All that the process may use, within `cpus` and `nodes`.
};

/// As the source spells it.
std::string_view to_string(Pin pin) noexcept;

/// The settings of a `CpuPool`. docs/reference.md has their ranges.
struct CpuPoolConfig {
  std::string name = "cpu";
  std::size_t workers = 0;                      ///< 0: sized from the machine.
  std::size_t capacity = 65536;                 ///< Jobs waiting to start. 0: direct hand-off.
  std::size_t max_active = default_max_active;  ///< Jobs started but unfinished.
  WhenFull when_full{};
  Duration max_wait = Duration::never();  ///< A job queued for longer is shed.
  std::vector<int> cpus{};
  std::vector<int> nodes{};
  std::optional<int> nice{};
  std::size_t stack_size = default_stack_size;
  bool smt = true;  ///< false: at most one worker to a physical core.
  Pin pin = Pin::cpu;
  Duration idle_spin = std::chrono::microseconds(50);  ///< The longest search before a sleep.
  Hooks hooks{};
};

/// `automatic` is io_uring, or the fallback where that is denied.
enum class IoBackend : unsigned char { automatic, io_uring, fallback };

/// As the source spells it.
std::string_view to_string(IoBackend backend) noexcept;

/// The settings of an `IoPool`.
struct IoPoolConfig {
  std::string name = "io";
  /// One ring each. 0: one for each core that is kept for IO. A node with workers and no such core
  /// gets one, and a second for files if it has several workers.
  std::size_t threads = 0;
  std::size_t depth = 256;  ///< Operations working in each ring.
  IoBackend backend = IoBackend::automatic;
  std::vector<int> cpus{};
  std::vector<int> nodes{};
  std::optional<int> nice{};
  std::size_t stack_size = default_stack_size;
};

/// When a blocking pool starts a thread beyond `min_threads`.
enum class Growth : unsigned char { before_queueing, when_queue_is_full };

/// As the source spells it.
std::string_view to_string(Growth growth) noexcept;

/// The settings of a `BlockingPool`. Those that a `CpuPoolConfig` has too mean the same.
struct BlockingPoolConfig {
  std::string name = "blocking";
  std::size_t min_threads = 0;
  std::size_t max_threads = 0;  ///< 0: sized from the machine.
  std::size_t capacity = 65536;
  std::size_t max_active = default_max_active;
  WhenFull when_full{};
  Duration max_wait = Duration::never();
  Duration keep_alive = std::chrono::seconds(60);  ///< For idle threads beyond `min_threads`.
  bool prestart = false;                           ///< Start `min_threads` at once.
  Growth growth = Growth::before_queueing;
  std::vector<int> cpus{};
  std::vector<int> nodes{};
  std::optional<int> nice{};
  std::size_t stack_size = default_stack_size;
  Hooks hooks{};
};

/// A failure or a drop that nobody observed. The job's context is in force during the call.
struct ErrorReport {
  std::string_view pool;
  std::string_view job;
  Status status;
  std::exception_ptr error;
  /// The chain of awaits of the task that the error first left. Empty if it left none.
  std::span<const AwaitSite> chain{};
};

/// The settings of a `Runtime`. Its callbacks may be called on any thread, several at once.
struct Config {
  std::vector<CpuPoolConfig> cpu = std::vector<CpuPoolConfig>(1);
  std::vector<IoPoolConfig> io = std::vector<IoPoolConfig>(1);
  std::vector<BlockingPoolConfig> blocking = std::vector<BlockingPoolConfig>(1);
  std::optional<std::size_t> io_cores{};  ///< Cores per node kept for IO and blocking threads.
  bool strict = false;  ///< Fail where io_uring, pinning or memory binding is denied.
  std::function<void(const ErrorReport&)> on_error{};  ///< Left out: one line to `log`.
  std::function<void(std::string_view line)> log{};    ///< Left out: standard error.
  std::function<void()> on_terminated{};               ///< Called once, when shutdown ends.
  Watch watch{};
  std::shared_ptr<ManualClock> clock{};      ///< For tests: time moves when told to.
  std::shared_ptr<const Machine> machine{};  ///< For tests: plan for this machine.
};

}  // namespace bulkhead
