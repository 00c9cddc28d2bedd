#pragma once

#include <utility>

#include "bulkhead/detail/cancel/timed_scope.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {
namespace detail {

template <class T>
Task<T> run_limited(Duration timeout, TimePoint deadline, Shielded shielded, Task<T> task) {
  const TimedScope scope(timeout, deadline, shielded);
  co_return co_await PassOn<T, Task<T>>(task);
}

template <class T>
Task<T> limited(Duration timeout, TimePoint deadline, Task<T> task) {
  return keeping_kind(
      task, [&] { return run_limited(timeout, deadline, Shielded::no, std::move(task)); });
}

template <class T>
Task<T> shielded(Duration timeout, Task<T> task) {
  const TaskKind kind = Access::is_operation(task) ? TaskKind::operation : TaskKind::unskippable;
  return with_kind(kind, run_limited(timeout, TimePoint::max(), Shielded::yes, std::move(task)));
}

}  // namespace detail

// Each of these gives a `Task`, which throws what the work throws. Any thread may make one, and its
// time counts from when it begins to run.

/// Stops the work after `timeout`, and waits for it to end. It then throws `TimedOut`, unless it
/// finished anyway. An outer deadline that comes sooner still holds.
template <Work W>
auto with_timeout(Duration timeout, W&& work) {
  return detail::limited(timeout, TimePoint::max(), detail::as_task(std::forward<W>(work)));
}

/// As `with_timeout`, until a time on the clock of `this_task::now()`.
template <Work W>
auto with_deadline(TimePoint deadline, W&& work) {
  return detail::limited(Duration::never(), deadline, detail::as_task(std::forward<W>(work)));
}

/// Runs the work out of reach of the caller's deadline and cancellation, under its own `timeout`.
/// As a child of `when_all` or `when_any`, it begins even after a stop.
template <Work W>
auto shield(Duration timeout, W&& work) {
  return detail::shielded(timeout, detail::as_task(std::forward<W>(work)));
}

}  // namespace bulkhead
