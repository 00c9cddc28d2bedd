#pragma once

#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/await_site.hpp"
#include "bulkhead/context.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead {

/// What a thread is doing.
enum class Activity : unsigned char {
  idle,
  computing,  ///< In work, and on a CPU or ready for one.
  blocked,    ///< In work, and asleep in the kernel.
  joining,    ///< Asleep until a fork that was stolen from it has ended.
};

/// One thread in a `Dump`.
struct ThreadInfo {
  int id = 0;  ///< The kernel's.
  std::string name;
  std::string pool;  ///< Empty for the runtime's own: timers, callbacks and the watchdog.
  Activity activity = Activity::idle;
  std::string blocked_in;  ///< The kernel's function, where it will say.
  std::uint64_t job = 0;   ///< The `id` of the job that it runs, or 0.
  std::chrono::nanoseconds cpu_time{};
};

/// How far an unfinished job has come.
enum class JobStage : unsigned char {
  parked,   ///< Waiting for room in a full pool.
  delayed,  ///< Waiting for its `delay` to pass.
  queued,
  running,    ///< On a thread.
  suspended,  ///< Started, and on no thread: waiting for `waits_on`, or else for its turn.
};

/// A place where a job waits.
struct AwaitInfo {
  std::string what;  ///< One of the job's `waits_on`.
  /// The `id` of the job that it waits for: the one that took the mutex, or that of the future.
  /// 0 if there is none, as with a semaphore or readers.
  std::uint64_t holder = 0;
  std::vector<AwaitSite> chain;  ///< Empty if it is a thread that waits, and no `Task`.
  std::uint64_t count = 1;       ///< Of the job's tasks that wait just so.
};

/// One unfinished job in a `Dump`.
struct JobInfo {
  std::uint64_t id = 0;  ///< Distinct within the dump, and never 0.
  std::string pool;
  std::string name;
  JobStage stage = JobStage::queued;
  std::chrono::nanoseconds age{};                     ///< Since its submission.
  std::optional<std::chrono::nanoseconds> time_left;  ///< To its deadline; negative once past.
  Status stop = Status::ok;                           ///< Or why it has been told to stop.
  std::vector<Context::Entry> context;
  /// Such as `read "a.dat"`, `a sleep` or `job "query" in pool "db"`. Each is listed once, and its
  /// users' text is already escaped.
  std::vector<std::string> waits_on;
  std::vector<AwaitInfo> awaits;  ///< The same waits, in detail.
};

/// From `Runtime::dump`: every thread and every unfinished job, the oldest first.
struct Dump {
  std::vector<ThreadInfo> threads;
  std::vector<JobInfo> jobs;
  /// Each has the ids of jobs that wait for the next one's mutex or future, and the last for the
  /// first's. That is a deadlock, unless a stop or another task of theirs ends it. At most 100.
  std::vector<std::vector<std::uint64_t>> cycles;
};

/// As the source spells them.
std::string_view to_string(Activity activity) noexcept;
std::string_view to_string(JobStage stage) noexcept;

/// A line for each thread, each job, each of its awaits, and each cycle. Users' text is escaped.
std::ostream& operator<<(std::ostream& out, const Dump& dump);

}  // namespace bulkhead
