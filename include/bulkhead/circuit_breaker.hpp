#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "bulkhead/as_result.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// The call was not made.
class CircuitOpen : public Rejected {
 public:
  using Rejected::Rejected;
};

struct CircuitBreakerOptions {
  std::string name{};        ///< For the message of `CircuitOpen`.
  std::size_t failures = 5;  ///< This many in a row open the circuit.
  Duration cool_down = std::chrono::seconds(1);
  /// Left out: every error. One that is no failure, such as "not found", counts as a success.
  std::function<bool(const std::exception_ptr&)> is_failure{};
};

/// Stops calling what keeps failing. It must outlive the calls made on it.
class CircuitBreaker {
 public:
  enum class State : unsigned char {
    closed,     ///< Calls go through.
    open,       ///< Calls are refused. The first after the cool-down goes through, as a trial.
    half_open,  ///< A trial is under way, and its outcome closes or opens the circuit.
  };

  explicit CircuitBreaker(CircuitBreakerOptions options = {});

  /// Runs the work, or throws `CircuitOpen`. A deadline that passes meanwhile counts as a failure,
  /// and a cancel of the caller counts as nothing.
  template <Work W>
  auto call(W&& work) {
    static_assert(
        !requires {
          work.ready();
          work.cancel();
        }, "a Future's job has started already: write call([&] { return pool.submit(work); })");
    const bool is_operation = detail::Access::is_operation(work);
    return detail::as_operation(guarded(detail::as_task(std::forward<W>(work))), is_operation);
  }

  State state() const noexcept;

 private:
  /// Changes with the state, so that a slow call cannot speak for a later one.
  using Epoch = std::uint64_t;

  template <class T>
  Task<T> guarded(Task<T> work) {
    const Epoch epoch = admit();
    Result<T> result = co_await as_result(std::move(work));
    record(epoch, result.error());
    co_return std::move(result).value();
  }

  Epoch admit();
  /// `error` is null for a success.
  void record(Epoch epoch, const std::exception_ptr& error);
  void enter(State state) noexcept;

  const CircuitBreakerOptions options_;
  mutable detail::Lock lock_;
  State state_ = State::closed;
  Epoch epoch_ = 0;
  std::size_t failures_ = 0;
  TimePoint next_trial_;
};

std::string_view to_string(CircuitBreaker::State state) noexcept;

}  // namespace bulkhead
