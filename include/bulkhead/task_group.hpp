#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "bulkhead/context.hpp"
#include "bulkhead/detail/cancel/signal.hpp"
#include "bulkhead/semaphore.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

struct TaskGroupOptions {
  std::size_t limit = 1024;  ///< Children that have been spawned and have not ended.
};

namespace detail {
struct GroupAccess;

template <class T>
Task<> without_value(Task<T> task) {
  static_cast<void>(co_await task);
}
inline Task<> without_value(Task<> task) noexcept { return task; }
}  // namespace detail

/// A changing number of children, all part of the job that called `with_task_group`.
class TaskGroup {
 public:
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;

  /// `co_await group.spawn(work)` starts a child, in the spawner's context, and drops its value.
  /// At the limit the body waits for a place, while a child lends its own and waits for the new
  /// child's end. Throws if the group is stopped.
  ///
  /// A child may outlive the body's locals, but nothing outside the call of `with_task_group`.
  template <Work W>
  Task<> spawn(W&& work) {
    return start(detail::without_value(detail::as_task(std::forward<W>(work))));
  }

  /// Stops the body and the children. That is no failure of the group.
  void cancel() noexcept;

 private:
  friend struct detail::GroupAccess;
  struct Child;

  explicit TaskGroup(const TaskGroupOptions& options);
  ~TaskGroup() = default;

  Task<> run(Task<> body);
  Task<> start(Task<> work);
  bool is_called_by_child() const noexcept;
  Context context_for_child() const;
  void fail(std::exception_ptr error) noexcept;
  void leave() noexcept;

  detail::StopScope scope_{detail::this_thread.scope};
  detail::ResumeTarget home_ = detail::this_thread.home;
  Semaphore places_;
  // Both key and value of the entry that marks the children's context. Unlike a scope, a context
  // passes through `shield` and `submit`, so all that a child may be waiting for is recognised.
  std::shared_ptr<const void> mark_;
  Context marked_;
  std::atomic<std::size_t> members_{1};  // The body and the children.
  detail::Signal deserted_;
  std::atomic<bool> cancelled_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
};

namespace detail {

struct GroupAccess {
  template <class T, class Body>
  static Task<T> run(TaskGroupOptions options, Body body) {
    TaskGroup group(options);
    std::optional<Value<T>> value;
    auto call = [&]() -> Task<> {
      if constexpr (std::is_void_v<T>) {
        co_await body(group);
      } else {
        value.emplace(co_await body(group));
      }
    };
    co_await group.run(call());
    if constexpr (!std::is_void_v<T>) {
      if (!value) std::rethrow_exception(group.scope_.stop_error(Status::cancelled));
      co_return std::move(*value);
    }
  }
};

}  // namespace detail

/// Awaits `body(group)`, a coroutine, and then every child, however the body ended. The first
/// failure of either stops the rest and is thrown; later ones go to `Config::on_error`.
template <std::invocable<TaskGroup&> Body>
auto with_task_group(TaskGroupOptions options, Body body) {
  using T = detail::AwaitResult<std::invoke_result_t<Body&, TaskGroup&>>;
  return detail::GroupAccess::run<T>(options, std::move(body));
}

template <std::invocable<TaskGroup&> Body>
auto with_task_group(Body body) {
  return with_task_group({}, std::move(body));
}

}  // namespace bulkhead
