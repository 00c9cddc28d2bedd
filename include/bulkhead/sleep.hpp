#pragma once

#include <algorithm>

#include "bulkhead/detail/cancel/wait.hpp"
#include "bulkhead/detail/time/timer.hpp"
#include "bulkhead/duration.hpp"

namespace bulkhead {
namespace detail {

class [[nodiscard]] Sleep final : public Wait, private Timer {
 public:
  explicit Sleep(Duration length) noexcept : end_(std::max(length, Duration()).chrono().count()) {}
  explicit Sleep(TimePoint until) noexcept
      : end_(~std::max(until, TimePoint()).time_since_epoch().count()) {}
  void await_resume() { end_or_throw(); }
  std::exception_ptr take_error() noexcept { return end_with_error(); }

 private:
  bool enlist() override;
  bool withdraw() noexcept override;
  std::string source() const override { return "a sleep"; }

  /// A length, or the complement of a time: one word, since frames hold this by the million.
  std::chrono::nanoseconds::rep end_;
};

class [[nodiscard]] Yield : public NativeAwaitable {
 public:
  Yield() = default;
  /// Only one that has not begun can move.
  Yield(Yield&& /*other*/) noexcept {}

  bool await_ready() const noexcept { return false; }
  void await_suspend(AwaitingTask task) {
    resumption_.capture(task);
    resumption_.dispatch();
  }
  void await_resume() const { resumption_.scope->throw_if_stopped(); }

 private:
  Resumption resumption_{Callback::Unset{}};
};

}  // namespace detail

/// Suspends a `Task` without holding a thread. Counted from the `co_await`; a stop ends it and is
/// thrown.
inline detail::Sleep sleep_for(Duration length) noexcept { return detail::Sleep(length); }
/// The same, until a time on the clock of `this_task::now()`.
inline detail::Sleep sleep_until(TimePoint time) noexcept { return detail::Sleep(time); }

/// Lets other work have a `Task`'s thread. Throws `TimedOut` or `Cancelled` after a stop.
inline detail::Yield yield() noexcept { return {}; }

}  // namespace bulkhead
