#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <exception>
#include <optional>
#include <utility>

#include "bulkhead/context.hpp"
#include "bulkhead/detail/base/sharded_count.hpp"
#include "bulkhead/detail/cancel/signal.hpp"
#include "bulkhead/detail/sync/child_permits.hpp"
#include "bulkhead/detail/sync/group_mark.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// For `with_task_group`.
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

/// A changing number of children, all part of the job that called `with_task_group`. Its members
/// may be called from any thread, by the body, the children and work that those wait for.
class TaskGroup {
 public:
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;

  /// `co_await group.spawn(work)` starts a child, in the spawner's context, and drops its value.
  /// At the limit it waits for room. A child that spawns there has the new child run meanwhile, on
  /// the spawner's permit, and goes on too if that one ends. Throws the stop if the group or the
  /// caller is stopped, and `UsageError` for an empty `Task`.
  ///
  /// A child may outlive the body's locals, but nothing outside the call of `with_task_group`.
  /// That call waits for a spawn that has begun, but none may begin once it could have returned.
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

  /// Never throws. It leaves the first failure in `failure_`.
  Task<> run(Task<> body);
  Task<> start(Task<> work);
  void fail(std::exception_ptr error) noexcept;
  void leave() noexcept;

  detail::StopScope scope_{detail::this_thread.scope};
  detail::ResumeTarget target_ = detail::this_thread.target;
  detail::ChildPermits permits_;
  detail::GroupMark mark_{scope_.context};
  detail::ShardedCount<> members_;  // The body, which is its owner, and the children.
  detail::Signal deserted_;
  std::atomic<bool> cancelled_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  const detail::PromiseBase* run_task_ = nullptr;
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
    Task<> running = with_kind(TaskKind::task_group, group.run(call()));
    group.run_task_ = Access::handle(running).promise;
    co_await running;
    if (group.failure_) std::rethrow_exception(group.failure_);
    if constexpr (!std::is_void_v<T>) {
      if (!value) std::rethrow_exception(group.scope_.stop_error(Status::cancelled));
      co_return std::move(*value);
    }
  }
};

}  // namespace detail

/// Awaits `body(group)`, a coroutine, and then every child, however the body ended. The first
/// failure of either stops the rest and is thrown; later ones go to `Config::on_error`.
/// Gives a `Task` of the body's value, which throws `UsageError` if the limit is 0.
template <std::invocable<TaskGroup&> Body>
auto with_task_group(TaskGroupOptions options, Body body) {
  using T = detail::AwaitResult<std::invoke_result_t<Body&, TaskGroup&>>;
  return detail::GroupAccess::run<T>(options, std::move(body));
}

/// With the default limit.
template <std::invocable<TaskGroup&> Body>
auto with_task_group(Body body) {
  return with_task_group({}, std::move(body));
}

}  // namespace bulkhead
