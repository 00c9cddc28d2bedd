#pragma once

#include <exception>
#include <utility>

#include "bulkhead/future.hpp"
#include "bulkhead/result.hpp"
#include "bulkhead/task.hpp"
#include "bulkhead/when_all.hpp"

namespace bulkhead {
namespace detail {

template <class T>
class [[nodiscard]] ResultAwait : public NativeAwaitable {
 public:
  explicit ResultAwait(Task<T> task) noexcept : task_(std::move(task)) {}

  TaskKind task_kind() const noexcept {
    const TaskKind inner = kind_of(task_);
    return is_skippable(inner) ? TaskKind::gives_result : inner;
  }
  bool is_operation() const noexcept { return Access::is_operation(task_); }

  bool await_ready() const noexcept { return false; }
  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> parent) {
    return task_.await_suspend(parent);
  }
  Result<T> await_resume() { return result_of(task_); }

 private:
  Task<T> task_;
};

}  // namespace detail

/// Awaits the work and gives a `Result` instead of throwing. Await it in a `Task`, or give it to a
/// pool. An empty `Task` is still a `UsageError`.
template <Work W>
auto as_result(W&& work) {
  return detail::ResultAwait<detail::WorkResult<W>>(detail::as_task(std::forward<W>(work)));
}

/// The same for a future, which it uses up. The result names the job that raised the error.
template <class T>
auto as_result(Future<T>&& future) {
  return detail::FutureAwait<T, true>(std::move(future));
}

}  // namespace bulkhead
