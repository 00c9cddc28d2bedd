#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/completion_slot.hpp"
#include "bulkhead/detail/cancel/wait.hpp"
#include "bulkhead/detail/probes/dependencies.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"
#include "bulkhead/result.hpp"

namespace bulkhead::detail {

class BlockedThread;
class Combination;
class Job;
class JobPool;

/// Gives up one share of a pool.
struct DropPool {
  void operator()(JobPool* pool) const noexcept;
};

/// Keeps a pool's memory, though not its threads.
using PoolShare = std::unique_ptr<JobPool, DropPool>;

/// The state behind a `Future`: a job, a promise, or a combination of other futures.
class Completion : public PooledObject {
 public:
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;

  void retain() noexcept { refs.add(); }
  void drop() noexcept {
    if (refs.drop()) delete this;
  }

  /// Nobody will take the outcome: a failure, now or later, goes to `on_error`.
  void abandon() noexcept;

  bool ready() const noexcept { return slot.is_done(); }

  /// For the winner of `slot.claim()`, or a lone publisher, once any value is in place.
  void publish(Status outcome, std::exception_ptr cause) noexcept;

  /// Has `observer` run once this is ready, on the thread that makes it so. If that is a timer or
  /// IO thread, a callback thread stands in. False, and it never runs, if this is ready already.
  bool observe(Callback& observer) noexcept;

  /// Stops this and all that it waits for.
  void cancel() noexcept;

  /// Blocks the calling thread until this is ready, the limit passes, or the caller is stopped.
  /// It stops nothing.
  void block_for(Duration limit);

  /// Blocks the calling thread as `OutcomeWait` suspends a task, and returns what that gives.
  Status block_for_outcome();

  /// Once ready, and once only. The error moves out, so that one thread alone owns it.
  template <class T>
  Result<T> take() {
    return take<T>(status != Status::ok ? origin() : std::string_view());
  }
  template <class T>
  Result<T> take(std::string_view job) {
    BULKHEAD_ASSERT(ready());
    profile_point(AtPoint::wait_for, &slot);
    observed = true;
    if (status != Status::ok) return Result<T>(status, std::move(error), job);
    return Result<T>(std::move(**static_cast<std::optional<Value<T>>*>(value())));
  }

  /// Points to a std::optional<Value<T>>.
  virtual void* value() noexcept = 0;
  /// The job that the outcome comes from.
  virtual std::string_view origin() const noexcept = 0;
  /// For a dump, as what a job waits on.
  virtual std::string describe() const { return "a future"; }
  virtual Job* as_job() noexcept { return nullptr; }
  virtual Combination* as_combination() noexcept { return nullptr; }
  /// Stops this alone.
  virtual void stop(Status reason) noexcept = 0;
  /// The futures that this waits for, counted from 0. Null after the last.
  virtual Ref<Completion> input(std::size_t /*index*/) noexcept { return {}; }

  /// Its waiter has been stopped for `reason`. True if the work has been stopped too, and the
  /// waiter must still wait for the outcome, which may be a value: so it is with operations (see
  /// `Access::is_operation`) and borrowed work. If false, none of its jobs will begin an operation,
  /// and the waiter must cancel it.
  virtual bool pass_stop_on(Status reason) noexcept;

  /// Whether a deadline or a race may make it ready while work behind it still runs.
  virtual bool may_end_early() const noexcept { return false; }
  /// Whether that holds for it, or for a future that it continues.
  virtual bool depends_on_early_end() const noexcept { return may_end_early(); }

  /// `thread` cannot go on until this is ready.
  virtual void note_blocked(BlockedThread& /*thread*/) noexcept {}

  CompletionSlot<Callback> slot;
  RefCount refs;
  Status status = Status::ok;
  bool observed = false;                  ///< Belongs to the observer.
  std::atomic<bool> has_callback{false};  ///< A hint that `observe` has been called.
  std::exception_ptr error;
  Ref<const ContextValues> context;
  JobPool* pool = nullptr;  ///< Null only for a combination of nothing.
  PoolShare pool_owner;     ///< Set on whatever may outlive the runtime.

 protected:
  Completion() = default;
  virtual ~Completion() = default;
};

}  // namespace bulkhead::detail
