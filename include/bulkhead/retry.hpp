#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <utility>

#include "bulkhead/sleep.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

struct RetryOptions {
  std::size_t attempts = 3;                              ///< The first included.
  Duration first_delay = std::chrono::milliseconds(10);  ///< Before the second attempt.
  Duration max_delay = std::chrono::seconds(1);          ///< No delay is longer.
  double multiplier = 2;                                 ///< From one delay to the next; 1 or more.
  double jitter = 0.5;  ///< Each delay is cut by a random share, of up to this much.
  /// Left out: every error but a `UsageError` or a `Rejected`, which asking again only worsens.
  std::function<bool(const std::exception_ptr&)> retry_if{};
};

namespace detail {

class Backoff {
 public:
  explicit Backoff(RetryOptions options);

  /// When to make the next attempt, if at all.
  std::optional<TimePoint> after(const std::exception_ptr& error);

 private:
  RetryOptions options_;
  std::size_t failures_ = 0;
  std::chrono::duration<double> delay_;
};

template <class F>
Task<WorkResult<F>> run_attempts(Backoff backoff, F attempt) {
  for (;;) {
    std::optional<TimePoint> next;
    try {
      co_return co_await as_task(std::ref(attempt));
    } catch (...) {
      next = backoff.after(std::current_exception());
      if (!next) throw;
    }
    co_await sleep_until(*next);
  }
}

}  // namespace detail

/// Calls `attempt`, which may give a `Task` or a `Future`, until it succeeds. Throws its last error
/// when the attempts are used up, or at once if the next could not begin before the deadline. A
/// stop between attempts is thrown. Gives a `Task`; options that are out of range throw
/// `UsageError` at once.
template <std::invocable F>
auto retry(RetryOptions options, F attempt) {
  return detail::run_attempts(detail::Backoff(std::move(options)), std::move(attempt));
}

/// With the default options.
template <std::invocable F>
auto retry(F attempt) {
  return retry({}, std::move(attempt));
}

}  // namespace bulkhead
