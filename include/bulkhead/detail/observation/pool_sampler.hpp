#pragma once

// What the core exports for `bulkhead advise`, by way of bulkhead-admin.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bulkhead {
class CpuPool;
}

namespace bulkhead::detail {

/// One worker at one moment. Its counts and totals are since its thread started.
struct WorkerSample {
  enum class State : unsigned char {
    idle,       ///< Without work, and asleep.
    searching,  ///< Without work, and on a CPU or ready for one.
    computing,
    locked,   ///< In work, and asleep on a mutex or a read-write lock.
    blocked,  ///< In work, and asleep on anything else.
  };

  int thread = 0;
  State state = State::idle;
  bool is_joining = false;  ///< It is without work because a fork of its own was stolen.
  std::uint64_t rests = 0;  ///< How often it has run out of work.
  std::uint64_t turns = 0;  ///< The jobs, resumptions and stolen forks that it has taken up.
  std::uint64_t job = 0;    ///< Of its latest turn. Only to compare with the other workers'.
  /// Since that job's submission, if it is running it while other workers are without work.
  std::optional<std::chrono::nanoseconds> job_age{};
  std::chrono::nanoseconds since_work_began{};
  std::chrono::nanoseconds since_work_ended{};

  std::chrono::nanoseconds busy{};
  std::chrono::nanoseconds cpu_time{};
  std::chrono::nanoseconds system_time{};
  /// Time ready for a CPU and not on one. Null if the kernel does not say.
  std::optional<std::chrono::nanoseconds> cpu_wait{};
};

/// A thread of the program's own that is on a CPU or ready for one.
struct OwnThreadSample {
  int thread = 0;
  std::string name;
  std::chrono::nanoseconds cpu_time{};
};

/// A compute pool at one moment.
struct PoolSample {
  std::chrono::nanoseconds time{};  ///< From any origin.
  std::chrono::nanoseconds process_cpu_time{};
  std::vector<WorkerSample> workers;
  std::optional<OwnThreadSample> own_thread{};  ///< Looked for only while no worker has work.

  /// When a fork or a child of `when_all` was last stolen, and when a caller last went on after
  /// such a theft. They are in ticks, to be compared with each other.
  std::uint64_t last_steal = 0;
  std::uint64_t last_join = 0;
  /// As `ForkTimer::Totals`, over the workers. Each sample asks each worker for one burst.
  std::uint64_t fork_bursts = 0;
  std::chrono::nanoseconds fork_gaps{};

  std::uint64_t submitted = 0;
  std::uint64_t finished = 0;
  std::uint64_t queued = 0;
  std::uint64_t parked = 0;
};

/// Looks at a pool's workers without stopping them, at a cost that the queue's length leaves alone.
class PoolSampler {
 public:
  /// It knows the program's own threads as they are now. The pool must outlive it.
  explicit PoolSampler(CpuPool& pool);

  PoolSample sample() const;

 private:
  CpuPool& pool_;
  std::vector<int> own_threads_;
};

}  // namespace bulkhead::detail
