#pragma once

#include <coroutine>

#include "bulkhead/detail/cancel/awaiting_task.hpp"
#include "bulkhead/detail/cancel/stop_scope.hpp"

namespace bulkhead::detail {

/// A wait for some source (a timer, a future, a semaphore) that a stop can end.
///
/// Invariant: an enlisted wait is dispatched exactly once, by whoever takes it out of the source:
/// the source itself, or a stop whose `withdraw` succeeded. Both calls run under the lock of the
/// list in which it listens, and the waiter takes that lock before it goes on, so it outlives them.
class Wait : public Resumption, public NativeAwaitable, private ListedWait {
 public:
  Wait() noexcept : Resumption(Unset{}) {}
  /// Only a wait that has not begun can move.
  Wait(Wait&& other) noexcept : Wait() { BULKHEAD_ASSERT(!other.listening_); }

  bool await_ready() const noexcept { return false; }
  bool await_suspend(AwaitingTask task) { return suspend(task); }

  /// Waits on the calling thread instead, for `limit` of real time at most. Call `end` afterwards.
  void block(Duration limit = Duration::never());

  /// Begins a wait that ends by handing this to `executor`. False if there is no need to wait.
  bool begin_for(Executor& executor);

  /// `ok` if the source ended the wait, else why the scope was stopped.
  [[gnu::always_inline]] Status end() noexcept {
    if (listening_) stop_listening();
    return stopped_;
  }

  /// `end`, giving the exception for a stop, or else null.
  std::exception_ptr end_with_error() noexcept {
    return end() != Status::ok ? scope->stop_error(stopped_) : nullptr;
  }

  [[gnu::always_inline]] void end_or_throw() {
    if (end() != Status::ok) [[unlikely]] {
      throw_stop();
    }
  }

  /// Makes the wait outlast any stop. Call before it begins.
  void ignore_stop() noexcept {
    BULKHEAD_ASSERT(!listening_);
    stoppable_ = false;
  }

 protected:
  ~Wait() = default;

  /// The body of an `await_suspend`.
  bool suspend(std::coroutine_handle<> task);

  /// Begins the wait, in `scope` and for `target`. False if there is no need to wait.
  bool begin();

  /// Gives this wait to the source, which will `dispatch` it. False if there is no need to wait.
  virtual bool enlist() = 0;
  /// Takes it back. False if the source has dispatched it, or is about to.
  virtual bool withdraw() noexcept = 0;
  /// For a dump, as in "a sleep".
  virtual std::string source() const = 0;
  /// Says more than `source` does, if that is a future or a mutex.
  virtual void add_details(WaitInfo& /*info*/) const noexcept {}

 private:
  bool listen_and_enlist();
  void stop_listening() noexcept;
  [[noreturn]] void throw_stop() const;

  Status stopped_ = Status::ok;
  bool stoppable_ = true;
  bool listening_ = false;
};

/// Throws `UsageError` on a compute worker. `instead` says what to write there.
void require_may_block(const char* call, const char* instead);

}  // namespace bulkhead::detail
