#pragma once

#include <coroutine>
#include <exception>
#include <optional>

#include "bulkhead/detail/thread_state.hpp"
#include "bulkhead/detail/value.hpp"

namespace bulkhead::detail {

template <class A>
decltype(auto) awaiter_of(A&& awaitable) {
  if constexpr (requires { std::forward<A>(awaitable).operator co_await(); }) {
    return std::forward<A>(awaitable).operator co_await();
  } else if constexpr (requires { operator co_await(std::forward<A>(awaitable)); }) {
    return operator co_await(std::forward<A>(awaitable));
  } else {
    return std::forward<A>(awaitable);
  }
}

template <class A>
concept Awaitable =
    requires(A&& awaitable) { awaiter_of(std::forward<A>(awaitable)).await_ready(); };

template <class A>
using AwaitResult = std::remove_cvref_t<
    decltype(std::declval<decltype(awaiter_of(std::declval<A>()))&>().await_resume())>;

/// Awaits another library's awaitable from a small coroutine of its own. The foreign thread
/// resumes only that one, which sends the task back to its pool.
template <class A>
class ForeignAwait {
  using T = AwaitResult<A>;

 public:
  explicit ForeignAwait(A&& awaitable) noexcept : awaitable_(std::forward<A>(awaitable)) {}

  bool await_ready() const noexcept { return false; }

  void await_suspend(std::coroutine_handle<> task) {
    resumption_.capture(task);
    relay();
  }

  T await_resume() {
    if (error_) std::rethrow_exception(error_);
    return unwrap<T>(std::move(*value_));
  }

 private:
  struct Relay {
    struct promise_type {
      Relay get_return_object() const noexcept { return {}; }
      std::suspend_never initial_suspend() const noexcept { return {}; }
      std::suspend_never final_suspend() const noexcept { return {}; }
      void return_void() const noexcept {}
      void unhandled_exception() const noexcept { std::terminate(); }
    };
  };

  Relay relay() {
    try {
      if constexpr (std::is_void_v<T>) {
        co_await std::forward<A>(awaitable_);
        value_.emplace();
      } else {
        value_.emplace(co_await std::forward<A>(awaitable_));
      }
    } catch (...) {
      error_ = std::current_exception();
    }
    resumption_.dispatch();  // `this` may be gone from here on.
  }

  A&& awaitable_;
  Resumption resumption_;
  std::optional<Value<T>> value_;
  std::exception_ptr error_;
};

}  // namespace bulkhead::detail
