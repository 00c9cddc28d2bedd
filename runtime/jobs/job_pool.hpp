#pragma once

#include <memory>

#include "bulkhead/detail/base/sharded_count.hpp"
#include "bulkhead/detail/jobs/job.hpp"
#include "bulkhead/job_options.hpp"
#include "runtime/services/environment.hpp"

namespace bulkhead::detail {

/// What jobs and futures need from the pool that they belong to.
class JobPool : private Executor {
 public:
  Environment& environment() const noexcept { return environment_; }

  /// Runs callbacks on the thread that dispatches them, or on a callback thread if that is a timer
  /// or IO thread. One that dispatches another returns first, so a long chain needs no deep stack.
  ResumeTarget in_place() noexcept { return {this, {}}; }

  /// While it lives, the calling thread may block, even inside such a callback: those that were put
  /// off have run, and no more are.
  class InPlacePause {
   public:
    InPlacePause() noexcept;
    InPlacePause(const InPlacePause&) = delete;
    InPlacePause& operator=(const InPlacePause&) = delete;
    ~InPlacePause();

   private:
    bool was_draining_;
  };

  /// The nearest job of this pool that the caller is part of.
  Job* enclosing_job() const noexcept;

  /// For a caller that knows the pool to be alive.
  PoolShare share() noexcept {
    shares_.join();
    return PoolShare(this);
  }

  /// Makes a pool that lives until the last copy of the pointer and the last share are gone. Every
  /// future has a share, and the pointer's one count would be a cache line that they all write.
  template <class Pool, class... Args>
  static std::shared_ptr<Pool> make(Args&&... args) {
    return {new Pool(std::forward<Args>(args)...), [](JobPool* pool) {
              if (pool->shares_.leave_as_owner()) delete pool;
            }};
  }

  /// Binds a new job to this pool, its options and the caller's context. Throws `UsageError`.
  virtual void prepare(Job& job, Entry entry, const JobOptions* options) = 0;
  /// Lets the job's deadline and stop token stop it. Throws bad_alloc, with neither armed.
  virtual void arm_stops(Job& job) = 0;
  /// Takes one count of a prepared job. Returns `ok` if it is in, and else how it ended.
  virtual Status submit(Job& job) noexcept = 0;
  /// Ends a stopped job if it still waits to start, and says so. The caller holds a count of it.
  virtual bool withdraw(Job& job) noexcept = 0;
  /// Takes one count of a job that was never submitted, and ends it without counting it.
  virtual void skip(Job& job, Status status, std::exception_ptr error) noexcept = 0;

  /// Starts a waiting job as soon as it is due, on the permit of `waiter`, or on none if that is
  /// null. False if it was past waiting.
  virtual bool inherit(Job& job, Job* waiter) noexcept = 0;
  /// `thread`, which may be of any pool, cannot go on without `job`, which is of this one.
  virtual void note_blocked(Job& job, BlockedThread& thread) noexcept = 0;

 protected:
  explicit JobPool(Environment& environment) noexcept : environment_(environment) {}
  virtual ~JobPool() = default;

 private:
  friend struct DropPool;

  void schedule(std::span<Runnable* const> batch, Affinity affinity) noexcept final;

  /// Submitters write it, and every job reads what lies around it.
  struct alignas(cache_line) Shares : ShardedCount<> {};

  Environment& environment_;
  Shares shares_;
};

/// Makes a prepared job deliver to a future, and returns the count that the future holds.
inline Ref<Job> give_future(Job& job) noexcept {
  job.delivery = Delivery::waiter;
  job.pool_owner = job.pool->share();
  job.refs.add_unshared();
  return Ref<Job>::adopt(&job);
}

}  // namespace bulkhead::detail
