#pragma once

#include <coroutine>
#include <type_traits>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead::detail {

struct PromiseBase;

/// Whether a coroutine with this promise is a `Task`, and not another library's.
template <class Promise>
concept TaskPromiseType = std::is_base_of_v<PromiseBase, Promise>;

[[noreturn]] void throw_foreign_awaiter();

/// The parameter of an `await_suspend` that resumes its caller inside the current job. Only a
/// `Task` is sure to end before its job does, so any other coroutine gets a `UsageError`.
/// That function must not be `noexcept`, or Clang lets the error pass the coroutine's handlers.
struct AwaitingTask : std::coroutine_handle<> {
  template <class Promise>
  [[gnu::always_inline]] AwaitingTask(std::coroutine_handle<Promise> coroutine) noexcept(
      TaskPromiseType<Promise>)
      : std::coroutine_handle<>(coroutine) {
    if constexpr (!TaskPromiseType<Promise>) throw_foreign_awaiter();
  }
};

}  // namespace bulkhead::detail
