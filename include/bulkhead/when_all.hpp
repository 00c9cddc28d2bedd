#pragma once

#include <array>
#include <cstddef>
#include <exception>
#include <tuple>
#include <utility>
#include <vector>

#include "bulkhead/detail/scheduler/branches.hpp"
#include "bulkhead/result.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// What `when_any` gives: who ended first, and how each one ended.
template <class Results>
struct FirstToEnd {
  std::size_t index;  ///< Among the arguments, or in the vector.
  Results results;    ///< A `Result` for each piece of work, in the order given.
};

namespace detail {

using StopOn = BranchGroup::StopOn;

[[noreturn]] void throw_nothing_to_race();

template <class T>
Result<T> result_of(Task<T>& ended) {
  if (Access::error(ended)) return Result<T>(status_of(Access::error(ended)), Access::error(ended));
  return Result<T>(Access::take(ended));
}

template <class T>
inline constexpr bool is_result = false;
template <class T>
inline constexpr bool is_result<Result<T>> = true;

/// Takes the outcomes of the tasks of a group that has ended. Those that were skipped share one
/// exception.
class BranchOutcomes {
 public:
  explicit BranchOutcomes(const BranchGroup& group) noexcept : group_(group) {}

  template <class T>
  Result<T> result(Task<T>& task) {
    if (Access::has_ended(task)) return result_of(task);
    if constexpr (is_result<T>) {
      if (kind_of(task) == TaskKind::gives_result) return Result<T>(stop<T>());
    }
    return stop<Result<T>>();
  }

  /// Only if the group has no failure, so that any skipped task is of the kind `gives_result`.
  template <class T>
  [[gnu::always_inline]] Value<T> value(Task<T>& task) {
    if constexpr (is_result<T>) {
      if (!Access::has_ended(task)) return stop<T>();
    }
    BULKHEAD_ASSERT(Access::has_ended(task));
    return Access::take(task);
  }

 private:
  template <class R>
  R stop() {
    if (!error_) error_ = group_.stop_error();
    return R(group_.stop_reason(), error_);
  }

  const BranchGroup& group_;
  std::exception_ptr error_;
};

template <StopOn Stop, class... T>
class [[nodiscard]] TupleAwait : public NativeAwaitable {
 public:
  explicit TupleAwait(Task<T>... tasks) noexcept : tasks_(std::move(tasks)...) {}
  TupleAwait(TupleAwait&& other) noexcept : tasks_(std::move(other.tasks_)) {}

  TaskKind task_kind() const noexcept {
    CombinedKind all;
    std::apply([&](const Task<T>&... tasks) { (all.add(kind_of(tasks)), ...); }, tasks_);
    return all.kind();
  }
  bool is_operation() const noexcept { return task_kind() == TaskKind::operation; }

  bool await_ready() const noexcept { return false; }

  [[gnu::always_inline]] bool await_suspend(AwaitingTask parent) {
    Branch* branch = branches_.data();
    std::apply([&](Task<T>&... tasks) { ((branch++->task = Access::handle(tasks)), ...); }, tasks_);
    return group_.start(std::span(branches_), parent, Stop);
  }

  [[gnu::always_inline]] auto await_resume() { return gather(std::index_sequence_for<T...>()); }

 private:
  template <std::size_t... I>
  [[gnu::always_inline]] auto gather(std::index_sequence<I...> /*indices*/) {
    group_.leave_parent();
    BranchOutcomes outcomes(group_);
    if constexpr (Stop == StopOn::first_failure) {
      group_.rethrow_first_failure();
      return std::tuple<Value<T>...>{outcomes.value(std::get<I>(tasks_))...};
    } else {
      using Results = std::tuple<Result<T>...>;
      return FirstToEnd<Results>{group_.stopper(),
                                 Results{outcomes.result(std::get<I>(tasks_))...}};
    }
  }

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

  TaskKind task_kind() const noexcept {
    CombinedKind all;
    for (const Task<T>& task : tasks_) all.add(kind_of(task));
    return all.kind();
  }
  bool is_operation() const noexcept { return task_kind() == TaskKind::operation; }

  bool await_ready() const noexcept { return false; }

  bool await_suspend(AwaitingTask parent) {
    if (tasks_.empty()) return suspend_if_slice_ends(parent);
    branches_.resize(tasks_.size());
    for (std::size_t i = 0; i < tasks_.size(); ++i) branches_[i].task = Access::handle(tasks_[i]);
    return group_.start(std::span(branches_), parent, Stop);
  }

  auto await_resume() {
    group_.leave_parent();
    BranchOutcomes outcomes(group_);
    if constexpr (Stop == StopOn::first_end) {
      auto results = gather<Result<T>>([&](Task<T>& task) { return outcomes.result(task); });
      return FirstToEnd<std::vector<Result<T>>>{group_.stopper(), std::move(results)};
    } else {
      group_.rethrow_first_failure();
      if constexpr (!std::is_void_v<T>) {
        return gather<T>([&](Task<T>& task) { return outcomes.value(task); });
      }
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

// Await each of these in a `Task`, or give it to a pool. An empty `Task` among the work is a
// `UsageError`. After a stop, work that has not begun never does, and ends with that stop. Only a
// `shield`, a `Future` and the library's own operations still run, also inside its wrappers.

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

/// The results are a vector. Throws `UsageError` at once if there is no work.
template <Work W>
auto when_any(std::vector<W> work) {
  if (work.empty()) detail::throw_nothing_to_race();
  return detail::VectorAwait<detail::StopOn::first_end, detail::WorkResult<W>>(std::move(work));
}

}  // namespace bulkhead
