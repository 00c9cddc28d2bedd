#pragma once

#include <optional>
#include <vector>

#include "runtime/jobs/blocked_thread.hpp"

namespace bulkhead::detail {

/// The blocked threads that depend on one job. Of those from its own pool, the latest serves it.
class BlockedWaiters : public PooledObject {
 public:
  struct Mark {
    Ref<BlockedThread> thread;
    BlockedThread::Risk risk;
  };

  /// A thread that has marked the job before becomes the latest only if it `insists`. Throws
  /// bad_alloc.
  static void mark(Job& job, Mark mark, bool insists = false);

  /// The latest of a thread of `host` that still waits.
  static std::optional<Mark> find(const Job& job, const ThreadHost& host) noexcept;

  /// Changes with each mark. 0 for a job that has had none, which is nearly every job.
  static unsigned version(const Job& job) noexcept {
    const BlockedWaiters* waiters = of(job);
    return waiters != nullptr ? waiters->version_.load(relaxed) : 0;
  }

  /// The job of `scope` waits for `awaited`, so its blocked threads depend on that too. Those of
  /// `except` are left out.
  static void pass_on(const StopScope& scope, Completion& awaited,
                      const ThreadHost* except = nullptr) noexcept;

  /// As `pass_on`, for a caller that holds the lock of a stop tree: the threads do it themselves.
  static void ask_to_follow(const Job& job) noexcept;

 private:
  static BlockedWaiters* of(const Job& job) noexcept {
    return job.blocked_waiters.load(acquire);  // Pairs with the CAS in `mark`.
  }

  mutable Lock lock_;
  std::atomic<unsigned> version_{0};
  std::vector<Mark> marks_;
};

}  // namespace bulkhead::detail
