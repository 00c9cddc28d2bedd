#pragma once

#include <optional>
#include <vector>

#include "runtime/jobs/blocked_thread.hpp"

namespace bulkhead::detail {

/// The blocked threads that depend on one job. Of those from its own pool, the nearest serves it:
/// the one that takes the fewest shortcuts, and of those the latest.
class BlockedWaiters : public PooledObject {
 public:
  struct Mark {
    Ref<BlockedThread> thread;
    BlockedThread::Path path;
  };

  /// False if the thread has marked the job before, by a path with no more shortcuts. Throws
  /// bad_alloc.
  static bool mark(Job& job, Mark mark);

  /// Of the nearest thread of `host` that still waits.
  static std::optional<Mark> find(const Job& job, const ThreadHost& host) noexcept;

  /// Changes with each mark. 0 for a job that has had none, which is nearly every job.
  static unsigned version(const Job& job) noexcept {
    const BlockedWaiters* waiters = of(job);
    return waiters != nullptr ? waiters->version_.load(seq_cst) : 0;
  }

  /// A job has begun to wait for a future, so its blocked threads depend on that too. Those of the
  /// wait's own `host` are left out.
  static void pass_on(const WaitInfo& wait) noexcept;

  /// As `pass_on`, for a caller that holds the lock of a list of waits: a callback thread does it.
  static void pass_on_later(const WaitInfo& wait) noexcept;

 private:
  static BlockedWaiters* of(const Job& job) noexcept {
    return job.blocked_waiters.load(seq_cst);  // Pairs with the CAS in `mark`.
  }

  /// A copy, since `follow` takes other locks. Throws bad_alloc.
  static std::vector<Mark> marks_to_pass_on(const WaitInfo& wait);

  mutable Lock lock_;
  std::atomic<unsigned> version_{0};
  std::vector<Mark> marks_;
};

}  // namespace bulkhead::detail
