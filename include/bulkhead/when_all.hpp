#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <tuple>
#include <vector>

#include "bulkhead/detail/scheduler/branches.hpp"
#include "bulkhead/result.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// What `when_any` gives: who ended first, and how each one ended.
template <class Results>
struct FirstToEnd {
  std::size_t index;
  Results results;
};

namespace detail {

using StopOn = BranchGroup::StopOn;

[[noreturn]] void throw_nothing_to_race();

template <class T>
Result<T> result_of(Task<T>& ended) {
  if (Access::error(ended)) return Result<T>(status_of(Access::error(ended)), Access::error(ended));
  return Result<T>(Access::take(ended));
}

template <StopOn Stop, class... T>
class [[nodiscard]] TupleAwait : public NativeAwaitable {
 public:
  explicit TupleAwait(Task<T>... tasks) noexcept : tasks_(std::move(tasks)...) {}
  TupleAwait(TupleAwait&& other) noexcept : tasks_(std::move(other.tasks_)) {}

  bool is_operation() const noexcept {
    const auto judge = [](const Task<T>&... tasks) {
      return (Access::is_operation(tasks) || ...) &&
             ((Access::is_operation(tasks) || Access::is_sleep(tasks)) && ...);
    };
    return std::apply(judge, tasks_);
  }

  bool await_ready() const noexcept { return false; }

  [[gnu::always_inline]] bool await_suspend(AwaitingTask parent) {
    Branch* branch = branches_.data();
    std::apply([&](Task<T>&... tasks) { ((branch++->task = Access::handle(tasks)), ...); }, tasks_);
    return group_.start(std::span(branches_), parent, Stop);
  }

  auto await_resume() {
    if constexpr (Stop == StopOn::first_failure) {
      group_.rethrow_first_failure();
      return std::apply(
          [](Task<T>&... tasks) { return std::tuple<Value<T>...>{Access::take(tasks)...}; },
          tasks_);
    } else {
      using Results = std::tuple<Result<T>...>;
      auto gather = [](Task<T>&... tasks) { return Results{result_of(tasks)...}; };
      return FirstToEnd<Results>{group_.stopper(), std::apply(gather, tasks_)};
    }
  }

 private:
  std::tuple<Task<T>...> tasks_;
  BranchGroup group_;
  std::array<Branch, sizeof...(T)> branches_;
};

template <StopOn Stop, class T>
class [[nodiscard]] VectorAwait : public NativeAwaitable {
 public:
  template <class W>
  explicit VectorAwait(std::vector<W> works) {
    if constexpr (std::is_same_v<W, Task<T>>) {
      tasks_ = std::move(works);
    } else {
      tasks_.reserve(works.size());
      for (W& work : works) tasks_.push_back(as_task(std::move(work)));
    }
  }
  VectorAwait(VectorAwait&& other) noexcept : tasks_(std::move(other.tasks_)) {}

  bool is_operation() const noexcept {
    return std::all_of(tasks_.begin(), tasks_.end(), Access::is_operation<Task<T>>);
  }

  bool await_ready() const noexcept { return tasks_.empty(); }

  bool await_suspend(AwaitingTask parent) {
    branches_.resize(tasks_.size());
    for (std::size_t i = 0; i < tasks_.size(); ++i) branches_[i].task = Access::handle(tasks_[i]);
    return group_.start(std::span(branches_), parent, Stop);
  }

  auto await_resume() {
    if constexpr (Stop == StopOn::first_end) {
      return FirstToEnd<std::vector<Result<T>>>{group_.stopper(), gather<Result<T>>(result_of<T>)};
    } else {
      group_.rethrow_first_failure();
      if constexpr (!std::is_void_v<T>)
        return gather<T>([](Task<T>& task) { return Access::take(task); });
    }
  }

 private:
  template <class Item, class Take>
  std::vector<Item> gather(Take take) {
    std::vector<Item> items;
    items.reserve(tasks_.size());
    for (Task<T>& task : tasks_) items.push_back(take(task));
    return items;
  }

  std::vector<Task<T>> tasks_;
  BranchGroup group_;
  std::vector<Branch> branches_;
};

}  // namespace detail

/// Runs the work side by side and gives a tuple of the values (std::monostate for `void`). The
/// first failure stops the others, and is thrown once they have ended.
template <Work... W>
  requires(sizeof...(W) > 0)
auto when_all(W&&... work) {
  return detail::TupleAwait<detail::StopOn::first_failure, detail::WorkResult<W>...>(
      detail::as_task(std::forward<W>(work))...);
}

/// Gives a vector of the values, or nothing for `void`.
template <Work W>
auto when_all(std::vector<W> work) {
  return detail::VectorAwait<detail::StopOn::first_failure, detail::WorkResult<W>>(std::move(work));
}

/// Runs the work side by side. The first to end, well or badly, stops the others. Gives a
/// `FirstToEnd` once all have ended.
template <Work... W>
  requires(sizeof...(W) > 0)
auto when_any(W&&... work) {
  return detail::TupleAwait<detail::StopOn::first_end, detail::WorkResult<W>...>(
      detail::as_task(std::forward<W>(work))...);
}

template <Work W>
auto when_any(std::vector<W> work) {
  if (work.empty()) detail::throw_nothing_to_race();
  return detail::VectorAwait<detail::StopOn::first_end, detail::WorkResult<W>>(std::move(work));
}

}  // namespace bulkhead
