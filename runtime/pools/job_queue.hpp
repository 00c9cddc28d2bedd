#pragma once

#include <array>
#include <chrono>
#include <functional>

#include "bulkhead/detail/jobs/job.hpp"

namespace bulkhead::detail {

using JobList = List<Job, &Job::link>;

inline constexpr unsigned priority_count = 3;

/// The priorities in the order to try them. Of 16 turns, normal leads in 3 and low in 1.
constexpr std::array<unsigned, priority_count> priority_order(unsigned turn) {
  if (turn % 16 == 15) return {2, 0, 1};
  if (turn % 4 == 3) return {1, 0, 2};
  return {0, 1, 2};
}

/// How fast a pool gets through the work that it has begun.
struct Pace {
  std::int64_t threads = 1;
  std::chrono::nanoseconds resumption_wait{};  ///< Of a recent one, while a backlog lasts.
};

/// Where a pool's admitted jobs wait for a permit and a thread. Each holds one unit of the pool's
/// capacity, which the queue gives back to `Admission` as the job starts. A job that is handed to
/// any of these calls may have ended by its return.
class JobQueue {
 public:
  /// Queues the job, or starts it at once, if there is room. It never calls `admit_parked`.
  virtual bool try_admit(Job& job) noexcept = 0;
  /// Queues a job on the capacity that one from `take_oldest` held.
  virtual void requeue(Job& job) noexcept = 0;
  /// Finds a thread for a claimed job that needs no permit.
  virtual void start(Job& job) noexcept = 0;

  /// Claims a queued job, which still holds its capacity. False if it is not there.
  virtual bool take_back(Job& job) noexcept = 0;
  /// The same for the oldest job of the lowest priority. Null if the queue is empty.
  virtual Job* take_oldest() noexcept = 0;
  /// No job can start while it is being visited.
  virtual void for_each(const std::function<void(Job&)>& visit) = 0;
  /// Whether any job from `start` still waits for its thread.
  virtual bool has_started_jobs() const noexcept = 0;
  // These two are as the calling thread sees it, which is running a job of the pool.
  /// Whether any job waits behind that one.
  virtual bool do_others_wait() const noexcept = 0;
  virtual Pace pace() const noexcept = 0;

  /// The permits had run out, and now one is free.
  virtual void on_free_permit() noexcept = 0;
  /// The calling thread, whose `holds_slot` was set, is as good as free.
  virtual void release_thread_slot() noexcept = 0;
  /// A job has left out of turn, or ended on another thread. The caller may run user code.
  virtual void tidy() noexcept = 0;

 protected:
  ~JobQueue() = default;
};

}  // namespace bulkhead::detail
