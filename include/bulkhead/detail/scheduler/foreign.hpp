#pragma once

#include <coroutine>
#include <exception>
#include <memory>
#include <optional>

#include "bulkhead/detail/base/stop_listener.hpp"
#include "bulkhead/detail/base/value.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"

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
using Awaiter = decltype(awaiter_of(std::declval<A>()));

/// What `co_await` gives, which may be a reference.
template <class A>
using Awaited = decltype(std::declval<Awaiter<A>&>().await_resume());

template <class A>
using AwaitResult = std::remove_cvref_t<Awaited<A>>;

/// A task that waits for another library, where a dump can find it.
class ForeignWait : public Resumption, private ListedWait {
 public:
  ForeignWait() noexcept : ListedWait{} {}
  ForeignWait(const ForeignWait&) = delete;
  ForeignWait& operator=(const ForeignWait&) = delete;
  ~ForeignWait() { end(); }

  void begin(std::coroutine_handle<> task) noexcept;
  /// Before the task goes on.
  void end() noexcept;
};

/// Awaits another library's awaitable from a small coroutine of its own. The foreign thread
/// resumes only that one, which sends the task back to its pool.
template <class A>
class ForeignAwait {
  static constexpr bool gives_reference = std::is_reference_v<Awaited<A>>;
  using T = std::conditional_t<gives_reference, Awaited<A>, AwaitResult<A>>;

 public:
  explicit ForeignAwait(A&& awaitable) : awaiter_(awaiter_of(std::forward<A>(awaitable))) {}

  bool await_ready() const noexcept { return false; }

  void await_suspend(std::coroutine_handle<> task) {
    wait_.begin(task);
    relay();
  }

  T await_resume() {
    wait_.end();
    if (error_) std::rethrow_exception(error_);
    if constexpr (gives_reference) {
      return static_cast<T>(**value_);
    } else {
      return unwrap<T>(std::move(*value_));
    }
  }

 private:
  struct Relay {
    struct promise_type : Pooled {
      Relay get_return_object() const noexcept { return {}; }
      std::suspend_never initial_suspend() const noexcept { return {}; }
      std::suspend_never final_suspend() const noexcept { return {}; }
      void return_void() const noexcept {}
      void unhandled_exception() const noexcept { std::terminate(); }
    };
  };

  /// The awaiter as the relay sees it: the result is kept, on the thread that resumed it.
  struct Keeping {
    bool await_ready() { return self.awaiter_.await_ready(); }

    template <class Promise>
    decltype(auto) await_suspend(std::coroutine_handle<Promise> relay) {
      return self.awaiter_.await_suspend(relay);
    }

    void await_resume() {
      if constexpr (gives_reference) {
        T&& result = self.awaiter_.await_resume();
        self.value_.emplace(std::addressof(result));
      } else {
        self.value_.emplace(call([&] { return self.awaiter_.await_resume(); }));
      }
    }

    ForeignAwait& self;
  };

  Relay relay() {
    try {
      co_await Keeping{*this};
    } catch (...) {
      error_ = std::current_exception();
    }
    wait_.dispatch();  // `this` may be gone from here on.
  }

  Awaiter<A> awaiter_;  // Not in the relay, which ends before a reference into it is used.
  ForeignWait wait_;
  std::optional<std::conditional_t<gives_reference, std::add_pointer_t<T>, Value<T>>> value_;
  std::exception_ptr error_;
};

}  // namespace bulkhead::detail
