#pragma once

#include <coroutine>

#include "bulkhead/detail/cancel/awaiting_task.hpp"
#include "bulkhead/detail/cancel/stop_scope.hpp"

namespace bulkhead::detail {

/// A wait for some source (a timer, a future, a semaphore) that a stop can end.
///
/// Invariant: an enlisted wait is dispatched exactly once, by whoever takes it out of the source:
/// the source itself, or a stop whose `withdraw` succeeded. Both calls run under the scope's lock,
/// and the waiter takes that lock before it goes on, so it outlives them.
class Wait : public Resumption, public NativeAwaitable, private StopListener {
 public:
  Wait() noexcept : StopListener{} {}
  /// Only a wait that has not begun can move.
  Wait(Wait&& other) noexcept : Wait() { BULKHEAD_ASSERT(!other.listening_); }

  bool await_ready() const noexcept { return false; }
  bool await_suspend(AwaitingTask waiter) {
    capture(waiter);
    return begin() || suspend_if_slice_ends(waiter);
  }

  /// Waits on the calling thread instead, for `limit` of real time at most. Call `end` afterwards.
  void block(Duration limit = Duration::never());

  /// Begins a wait that ends by handing this to `executor`. False if there is no need to wait.
  bool begin_for(Executor& executor);

  /// `ok` if the source ended the wait, else why the scope was stopped.
  Status end() noexcept;

  void end_or_throw() {
    if (const Status why = end(); why != Status::ok) std::rethrow_exception(scope->stop_error(why));
  }

  /// Makes the wait outlast any stop. Call before it begins.
  void ignore_stop() noexcept {
    BULKHEAD_ASSERT(!listening_);
    stoppable_ = false;
  }

 protected:
  ~Wait() = default;

  /// Begins the wait, in `scope` and for `target`. False if there is no need to wait.
  bool begin();

  /// Gives this wait to the source, which will `dispatch` it. False if there is no need to wait.
  virtual bool enlist() = 0;
  /// Takes it back. False if the source has dispatched it, or is about to.
  virtual bool withdraw() noexcept = 0;
  /// For a dump, as in "a sleep".
  virtual std::string source() const = 0;
  /// Says more than `source` does, if that is a future.
  virtual void add_details(WaitInfo& /*info*/) const noexcept {}

 private:
  void stop_listening() noexcept;

  Status stopped_ = Status::ok;
  bool stoppable_ = true;
  bool listening_ = false;
};

/// Throws `UsageError` on a compute worker. `instead` says what to write there.
void require_may_block(const char* call, const char* instead);

}  // namespace bulkhead::detail
