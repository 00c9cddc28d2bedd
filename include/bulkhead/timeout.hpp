#pragma once

#include <utility>

#include "bulkhead/detail/cancel/timed_scope.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {
namespace detail {

template <class T>
Task<T> run_limited(Limit limit, Task<T> task) {
  const TimedScope scope(limit);
  co_return co_await task;
}

template <class T>
Task<T> limited(const Limit& limit, Task<T> task) {
  const bool is_operation = Access::is_operation(task);
  return as_operation(run_limited(limit, std::move(task)), is_operation);
}

}  // namespace detail

/// Stops the work after `timeout`, and waits for it to end. It then throws `TimedOut`, unless it
/// finished anyway. An outer deadline that comes sooner still holds.
template <Work W>
auto with_timeout(Duration timeout, W&& work) {
  return detail::limited({.timeout = timeout}, detail::as_task(std::forward<W>(work)));
}

template <Work W>
auto with_deadline(TimePoint deadline, W&& work) {
  return detail::limited({.deadline = deadline}, detail::as_task(std::forward<W>(work)));
}

/// Runs the work out of reach of the caller's deadline and cancellation, under its own `timeout`.
template <Work W>
auto shield(Duration timeout, W&& work) {
  return detail::limited({.timeout = timeout, .shielded = true},
                         detail::as_task(std::forward<W>(work)));
}

}  // namespace bulkhead
