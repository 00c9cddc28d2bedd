#pragma once

#include <exception>
#include <memory>
#include <string_view>
#include <vector>

#include "bulkhead/detail/base/completion_slot.hpp"
#include "bulkhead/detail/cancel/wait.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"
#include "bulkhead/result.hpp"

namespace bulkhead::detail {

class Combination;
class Job;
class PoolCore;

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

  /// For the winner of `slot.claim()`, once any value is in place.
  void publish(Status outcome, std::exception_ptr cause) noexcept;

  /// Stops this and all that it waits for.
  void cancel() noexcept;

  /// True if this waits for operations (see `Access::is_operation`), has been stopped for `reason`,
  /// and will be ready as soon as they have ended. The caller must then wait for the outcome, which
  /// may be a value. If not, none of its jobs will begin an operation, and the caller must cancel
  /// it.
  bool stop_operations(Status reason) noexcept;

  /// Lets the jobs that this waits for start on the place of the current job.
  void lend_place() noexcept;

  /// Blocks the calling thread until this is ready, the limit passes, or the caller is stopped.
  /// Returns `ok` or the reason of the caller's stop.
  Status block(Duration limit);
  /// Blocks until this is ready, whatever stops the caller.
  void block_past_stop();

  /// Once ready, and once only. The error moves out, so that one thread alone owns it.
  template <class T>
  Result<T> take() {
    observed = true;
    if (status != Status::ok) return Result<T>(status, std::move(error), origin());
    return Result<T>(std::move(**static_cast<std::optional<Value<T>>*>(value())));
  }

  /// Points to a std::optional<Value<T>>.
  virtual void* value() noexcept = 0;
  /// The job that the outcome comes from.
  virtual std::string_view origin() const noexcept = 0;
  virtual Job* as_job() noexcept { return nullptr; }
  virtual Combination* as_combination() noexcept { return nullptr; }
  /// Stops this alone.
  virtual void stop(Status reason) noexcept = 0;
  /// The futures that this waits for, counted from 0. Null after the last.
  virtual Ref<Completion> input(std::size_t index) noexcept = 0;

  CompletionSlot<Callback> slot;
  RefCount refs;
  Status status = Status::ok;
  bool observed = false;  ///< Belongs to the observer.
  std::exception_ptr error;
  Ref<const ContextValues> context;
  PoolCore* pool = nullptr;
  std::shared_ptr<PoolCore> pool_owner;  ///< Set on whatever may outlive the runtime.

 protected:
  Completion() = default;
  virtual ~Completion() = default;
};

/// Waits for a completion without taking its outcome.
class CompletionWait : public Wait {
 public:
  explicit CompletionWait(Completion& completion) noexcept : completion_(completion) {}

  bool await_ready() const noexcept {
    if (completion_.ready()) return try_charge_slice();
    completion_.lend_place();
    return false;
  }

  Status await_resume() noexcept { return end(); }

 protected:
  CompletionWait(CompletionWait&&) noexcept = default;
  ~CompletionWait() = default;
  Completion& completion() const noexcept { return completion_; }
  bool withdraw() noexcept final { return completion_.slot.detach(*this); }

 private:
  bool enlist() final;
  std::string source() const final;

  Completion& completion_;
};

/// Waits for a completion in order to take its outcome. A stop of the waiter does not end a wait
/// for operations, but is passed on to them.
class OutcomeWait : public CompletionWait {
 public:
  using CompletionWait::CompletionWait;

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> waiter) {
    if constexpr (TaskPromiseType<Promise>) {
      return suspend_task(waiter);
    } else {
      return suspend_foreign(waiter);
    }
  }

  /// `ok` if the outcome is to be taken, else why the waiter was stopped.
  Status await_resume() noexcept { return is_past_stop_ ? Status::ok : end(); }

 protected:
  OutcomeWait(OutcomeWait&&) noexcept = default;
  ~OutcomeWait() = default;

  /// Another library may destroy a waiting coroutine, provided that the future cannot end
  /// meanwhile.
  void leave() noexcept {
    if (is_foreign_) withdraw();
  }

 private:
  bool suspend_task(std::coroutine_handle<> task);
  bool suspend_foreign(std::coroutine_handle<> foreign);
  bool wait_past_stop() noexcept;

  bool is_past_stop_ = false;
  bool is_foreign_ = false;
};

struct Readiness final : CompletionWait {
  using CompletionWait::CompletionWait;
};

}  // namespace bulkhead::detail
