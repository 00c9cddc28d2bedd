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

/// Awaits the work and gives a `Result` instead of throwing.
template <Work W>
auto as_result(W&& work) {
  return detail::ResultAwait<detail::WorkResult<W>>(detail::as_task(std::forward<W>(work)));
}

template <class T>
auto as_result(Future<T>&& future) {
  return detail::FutureAwait<T, true>(std::move(future));
}

}  // namespace bulkhead
