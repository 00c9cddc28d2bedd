#pragma once

#include <utility>

#include "bulkhead/detail/scope.hpp"
#include "bulkhead/detail/timer.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {
namespace detail {

struct Limit {
  Duration timeout = Duration::never();
  TimePoint deadline = TimePoint::max();
  bool shielded = false;
};

/// A scope that stops itself at its deadline, and is current while it lives.
class TimedScope : private Timer {
 public:
  explicit TimedScope(const Limit& limit);
  ~TimedScope();

 private:
  Scope scope_{this_thread.scope};
  InScope entered_{&scope_};
  // A shield is not among its caller's scopes, so this stands for it there, for a dump to find.
  Scope* marked_ = nullptr;
  StopListener marker_;
};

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
