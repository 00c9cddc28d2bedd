#pragma once

#include <coroutine>
#include <optional>

#include "bulkhead/detail/jobs/completion.hpp"

namespace bulkhead::detail {

/// Waits until a completion is ready, or the waiter is stopped.
class CompletionWait : public Wait {
 public:
  explicit CompletionWait(Completion& completion) noexcept : completion_(completion) {}

  /// Lets the jobs behind the completion start on the permit of the current job, and on the threads
  /// that are blocked for that job. Call it just before the wait begins.
  void announce() noexcept;

 protected:
  CompletionWait(CompletionWait&&) noexcept = default;
  ~CompletionWait() = default;
  Completion& completion() const noexcept { return completion_; }
  bool enlist() final;
  bool withdraw() noexcept final { return completion_.slot.detach(*this); }
  void add_details(WaitInfo& info) const noexcept override {
    info.future = &completion_;
    info.scope = scope;
  }

 private:
  std::string source() const final;

  Completion& completion_;
  std::optional<unsigned> announced_at_;  // The `BlockedWaiters::version` that `announce` saw.
};

/// Waits for a completion in order to take its outcome. A stop of the waiter is passed on, and ends
/// the wait only if `Completion::pass_stop_on` allows.
class OutcomeWait : public CompletionWait {
 public:
  using CompletionWait::CompletionWait;

  bool await_ready() const noexcept { return completion().ready() && try_charge_slice(); }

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

/// Awaits a completion that the caller keeps alive.
struct [[nodiscard]] OutcomeOf final : OutcomeWait {
  using OutcomeWait::OutcomeWait;
};

}  // namespace bulkhead::detail
