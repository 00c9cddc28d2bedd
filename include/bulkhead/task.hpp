#pragma once

#include <concepts>
#include <coroutine>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <source_location>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/compiler.hpp"
#include "bulkhead/detail/base/value.hpp"
#include "bulkhead/detail/cancel/awaiting_task.hpp"
#include "bulkhead/detail/cancel/eager_await.hpp"
#include "bulkhead/detail/scheduler/foreign.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"
#include "bulkhead/detail/scheduler/task_kind.hpp"
#include "bulkhead/detail/scheduler/task_value.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead {

template <class T = void>
class Task;
template <class T>
class Future;

namespace detail {

[[noreturn]] void throw_empty_task();
/// Out of line, so that taking a task's value is small enough to inline.
[[noreturn]] void rethrow_task_error(const std::exception_ptr& error);

struct PromiseBase : Pooled {
  struct FinalSuspend : std::suspend_always {
    template <class Promise>
    void await_suspend(std::coroutine_handle<Promise> self) const noexcept {
      BULKHEAD_ASSERT(!this_thread.resume_next && this_thread.run_next == nullptr);
      if (Runnable* on_end = self.promise().on_end) {
        this_thread.run_next = on_end;
      } else {
        this_thread.resume_next = self.promise().parent;
      }
    }
  };

  PromiseBase() noexcept {}  // NOLINT(modernize-use-equals-default): `initial_suspend` sets `site`

  /// Null for null. Every promise lies at the same place in its frame, since none is over-aligned.
  static const PromiseBase* in_frame(void* frame) noexcept {
    if (frame == nullptr) return nullptr;
    return &std::coroutine_handle<PromiseBase>::from_address(frame).promise();
  }

  std::suspend_always initial_suspend(
      std::source_location start = std::source_location::current()) noexcept {
    site = start;
    return {};
  }
  FinalSuspend final_suspend() const noexcept { return {}; }
  void unhandled_exception() noexcept;

  template <Awaitable A>
  decltype(auto) await_transform(A&& awaitable,
                                 std::source_location here = std::source_location::current()) {
    site = here;
    if constexpr (std::is_base_of_v<NativeAwaitable, std::remove_cvref_t<A>> && Eager<A>) {
      return EagerAwait<std::remove_reference_t<A>>{awaitable};
    } else if constexpr (std::is_base_of_v<NativeAwaitable, std::remove_cvref_t<Awaiter<A>>>) {
      return std::forward<A>(awaitable);
    } else {
      return ForeignAwait<A>(std::forward<A>(awaitable));
    }
  }

  template <class T>
  Future<T>&& await_transform(const Future<T>&) noexcept {
    static_assert(sizeof(T*) == 0, "a Future is used up: write co_await std::move(future)");
  }

  // One of these two follows the task's end.
  std::coroutine_handle<> parent;
  Runnable* on_end = nullptr;
  std::exception_ptr error;
  TaskKind kind = TaskKind::own_work;
  union {
    std::source_location site;     ///< Of its latest await, or else of its start.
    PromiseBase* next_to_destroy;  ///< Only while its destruction is put off.
  };
};

/// What follows the end of a task group's child.
struct SpawnedTask : Runnable {
  const PromiseBase* group_task;  ///< Whoever awaits that awaits the child too.
};

/// What a coroutine returns once its outcome is in its promise.
struct InPlace {};

template <class T>
struct TaskPromise : PromiseBase {
  Task<T> get_return_object() noexcept { return Task<T>(*this); }

  template <std::convertible_to<T> From = T>
    requires(!std::same_as<From, InPlace>)  // A type such as std::any would take even that.
  void return_value(From&& from) {
    value.emplace(std::forward<From>(from));
  }
  /// A template, so that `co_return {}` cannot choose it.
  void return_value(std::same_as<InPlace> auto /*tag*/) const noexcept {}

  TaskValue<T> value;
};

template <>
struct TaskPromise<void> : PromiseBase {
  Task<void> get_return_object() noexcept;
  void return_void() const noexcept {}
};

/// A task of any type, for the code that starts it.
struct TaskHandle {
  std::coroutine_handle<> coroutine;
  PromiseBase* promise;
};

void destroy_on_bounded_stack(TaskHandle task) noexcept;

/// `__builtin_frame_address` would cost each coroutine's destroy function a frame pointer.
/// Volatile, so that a value from before a suspension is not used after it.
[[gnu::always_inline]] inline std::uintptr_t stack_pointer() noexcept {
  std::uintptr_t address = 0;
#if defined(__x86_64__)
  asm volatile("mov {%%rsp, %0|%0, rsp}" : "=r"(address));
#else
  asm volatile("mov %0, sp" : "=r"(address));
#endif
  return address;
}

/// A task may own a task that owns another, without limit. Close above the floor of the stack, a
/// plain call is safe. Anywhere else there is no room, or no floor has been set.
[[gnu::always_inline]] inline void destroy_task(TaskHandle task) noexcept {
  constexpr std::uintptr_t close_above = 64 << 10;
  if (stack_pointer() - this_thread.stack_floor < close_above) [[likely]] {
    task.coroutine.destroy();
  } else {
    destroy_on_bounded_stack(task);
  }
}

}  // namespace detail

/// A lazy coroutine that gives a `T`. It runs once, when another `Task` awaits it or it is given to
/// a pool. Calling the coroutine only makes its frame, on any thread, and may throw `bad_alloc`.
///
/// `co_await task` runs it as part of the awaiting job, and gives its value or throws what it
/// threw. It throws `UsageError` if the task is empty or has run. A `Task` may pass from thread to
/// thread, but only one may use it at a time, and none may move or destroy it while it runs.
template <class T>
class [[nodiscard("a Task does nothing until it is awaited or given to a pool")]] Task
    : public detail::NativeAwaitable {
  static_assert(!std::is_reference_v<T>, "a Task returns a value: use a pointer or std::ref");

 public:
  using promise_type = detail::TaskPromise<T>;

  /// An empty task, like one that was moved from. It can only be assigned to or destroyed.
  Task() = default;
  /// For the compiler, when a coroutine is called.
  explicit Task(promise_type& promise) noexcept : coroutine_(Handle::from_promise(promise)) {}
  /// Leaves `other` empty.
  Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, {})) {}
  Task(const Task&) = BULKHEAD_DELETE("a Task runs once: pass it with std::move");

  /// Destroys the coroutine that this held, and leaves `other` empty.
  Task& operator=(Task&& other) noexcept {
    Task old(std::move(other));
    std::swap(coroutine_, old.coroutine_);
    return *this;
  }

  /// Destroys the coroutine's parameters and its value. One that has not begun never runs.
  ~Task() {
    if (coroutine_) detail::destroy_task({coroutine_, &coroutine_.promise()});
  }

  // These three are for the compiler: write `co_await`.

  bool await_ready() const noexcept { return false; }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> parent) {
    static_assert(detail::TaskPromiseType<Promise>,
                  "only a bulkhead::Task can await a Task: give it to a pool with submit or run");
    handle().promise->parent = parent;
    detail::call_or_defer(coroutine_);  // Unless it ends in this call, `this` may be gone.
    if (detail::this_thread.resume_next != parent) return true;
    detail::this_thread.resume_next = {};
    return false;
  }

  T await_resume() { return detail::unwrap<T>(take()); }

 private:
  friend struct detail::Access;

  detail::TaskHandle handle() const {
    if (!coroutine_ || coroutine_.done()) [[unlikely]] {
      detail::throw_empty_task();
    }
    return {coroutine_, &coroutine_.promise()};
  }

  const std::exception_ptr& error() const noexcept { return coroutine_.promise().error; }

  std::exception_ptr take_error() noexcept { return std::move(coroutine_.promise().error); }

  bool has_ended() const noexcept { return coroutine_.done(); }

  detail::TaskKind task_kind() const noexcept {
    return coroutine_ ? coroutine_.promise().kind : detail::TaskKind::own_work;
  }
  bool is_operation() const noexcept { return task_kind() == detail::TaskKind::operation; }

  detail::Value<T> take() {
    if (error()) [[unlikely]] {
      detail::rethrow_task_error(error());
    }
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      return std::move(*coroutine_.promise().value);
    }
  }

  using Handle = std::coroutine_handle<promise_type>;
  Handle coroutine_;
};

namespace detail {

inline Task<void> TaskPromise<void>::get_return_object() noexcept { return Task<void>(*this); }

/// Marks a new task.
template <class T>
Task<T> with_kind(TaskKind kind, Task<T> task) {
  if (kind != TaskKind::own_work) Access::handle(task).promise->kind = kind;
  return task;
}

/// Marks a new task as one of the library's own operations.
template <class T>
Task<T> as_operation(Task<T> task) {
  return with_kind(TaskKind::operation, std::move(task));
}

/// Gives the task that `wrap()` makes around `work` the kind that `work` had until then.
template <class W, class Wrap>
auto keeping_kind(const W& work, Wrap wrap) {
  const TaskKind kind = kind_of(work);
  return with_kind(kind, wrap());
}

template <class W>
concept AsyncWork = Awaitable<W> || Awaitable<std::invoke_result_t<W>>;

template <class W>
  requires Awaitable<W> || std::invocable<W>
auto work_result() {
  if constexpr (Awaitable<W>) {
    return std::type_identity<AwaitResult<W>>{};
  } else if constexpr (AsyncWork<W>) {
    return std::type_identity<AwaitResult<std::invoke_result_t<W>>>{};
  } else {
    return std::type_identity<std::remove_cvref_t<std::invoke_result_t<W>>>{};
  }
}

template <class W>
using WorkResult = typename decltype(work_result<std::decay_t<W>>())::type;

}  // namespace detail

/// What pools and combinators accept: a callable without parameters, a `Task` or another awaitable,
/// or a callable that returns one. They keep their own copy, moved from the argument if it can be.
template <class W>
concept Work = detail::Awaitable<std::decay_t<W>> || std::invocable<std::decay_t<W>>;

namespace detail {

/// A parameter that draws what is not `Work` into one plain error. Its functions have no bodies.
struct NotWork {
  template <class W>
    requires(!Work<W>)
  NotWork(W&&) = BULKHEAD_DELETE("work is a callable without parameters, or a Task: use a lambda");
};

/// `co_return co_await PassOn<T, A>(awaiter)` ends a task with the awaiter's outcome. A throw takes
/// microseconds, so an error is handed on as it is.
template <class T, class A>
class [[nodiscard]] PassOn : public NativeAwaitable {
 public:
  explicit PassOn(A& awaiter) noexcept : awaiter_(awaiter) {}

  bool await_ready() const noexcept { return false; }

  [[gnu::always_inline]] bool await_suspend(std::coroutine_handle<TaskPromise<T>> task) {
    promise_ = &task.promise();
    if constexpr (Eager<A>) {
      return !try_eagerly(awaiter_) && suspend_after_try(awaiter_, task);
    } else {
      return awaiter_.await_suspend(task);
    }
  }

  [[gnu::always_inline]] auto await_resume() {
    if (std::exception_ptr error = Access::take_error(awaiter_)) [[unlikely]] {
      promise_->error = std::move(error);
    } else if constexpr (std::is_void_v<T>) {
      awaiter_.await_resume();
    } else {
      promise_->value.emplace(awaiter_.await_resume());
    }
    if constexpr (!std::is_void_v<T>) return InPlace{};
  }

 private:
  A& awaiter_;
  TaskPromise<T>* promise_ = nullptr;
};

template <class W>
Task<WorkResult<W>> wrap_work(W work) {
  if constexpr (std::is_base_of_v<NativeAwaitable, W> && requires { work.take_error(); }) {
    co_return co_await PassOn<WorkResult<W>, W>(work);
  } else if constexpr (Awaitable<W>) {
    co_return co_await std::move(work);
  } else if constexpr (AsyncWork<W>) {
    co_return co_await std::move(work)();
  } else {
    co_return std::move(work)();
  }
}

/// Any work as a task that owns it.
template <Work W>
Task<WorkResult<W>> as_task(W&& work) {
  if constexpr (std::is_same_v<std::decay_t<W>, Task<WorkResult<W>>>) {
    static_assert(!std::is_lvalue_reference_v<W>, "a Task runs once: pass it with std::move");
    return std::forward<W>(work);
  } else {
    return keeping_kind(work, [&] { return wrap_work<std::decay_t<W>>(std::forward<W>(work)); });
  }
}

/// Work as a task, where the caller keeps the closure alive for as long as the task.
template <AsyncWork W>
Task<WorkResult<W>> start_work(W& work) {
  if constexpr (Awaitable<W>) {
    return as_task(std::move(work));
  } else {
    return as_task(std::move(work)());
  }
}

}  // namespace detail
}  // namespace bulkhead
