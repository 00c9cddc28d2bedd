#pragma once

#include <coroutine>

#include "bulkhead/detail/cancel/stop_scope.hpp"

namespace bulkhead::detail {

/// A wait whose source is often ready. Its `try_now` ends it on the spot if it can, without a lock.
template <class A>
concept Eager = requires(A& awaiter) { awaiter.try_now(); };

/// For a `Task`. Unless that is stopped or has used up its slice, tries the source before anything
/// is set up for a wait. After a success only `await_resume` is left to do.
template <Eager A>
[[gnu::always_inline]] inline bool try_eagerly(A& awaiter) noexcept {
  return !this_thread.scope->is_stopped() && try_charge_slice() && awaiter.try_now();
}

/// The `await_suspend` that follows a failed `try_eagerly`. If that failed because the slice is
/// over, the source may still be ready, so the task tries it without a lock before it gives way.
template <Eager A, class Promise>
[[gnu::noinline]] bool suspend_after_try(A& awaiter, std::coroutine_handle<Promise> task) {
  if (is_slice_over() && !this_thread.scope->is_stopped() && awaiter.try_now()) {
    return suspend_if_slice_ends(task);
  }
  return awaiter.await_suspend(task);
}

/// How a `Task` awaits such a wait.
template <Eager A>
struct EagerAwait {
  [[gnu::always_inline]] bool await_ready() const noexcept { return try_eagerly(awaiter); }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> task) const {
    return suspend_after_try(awaiter, task);
  }

  [[gnu::always_inline]] decltype(auto) await_resume() const { return awaiter.await_resume(); }

  A& awaiter;
};

}  // namespace bulkhead::detail
