#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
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

/// Stops calling what keeps failing. Any number of jobs, in any pools, may share it, and it must
/// outlive the calls made on it.
class CircuitBreaker {
 public:
  enum class State : unsigned char {
    closed,     ///< Calls go through.
    open,       ///< Calls are refused. The first after the cool-down goes through, as a trial.
    half_open,  ///< A trial is under way, and its outcome closes or opens the circuit.
  };

  /// Throws `UsageError` if `options.failures` is 0.
  explicit CircuitBreaker(CircuitBreakerOptions options = {});

  /// A `Task` that runs the work, or throws `CircuitOpen`. A deadline that passes meanwhile counts
  /// as a failure. A cancel of the caller counts as nothing, and so does any stop before the call.
  template <Work W>
  auto call(W&& work) {
    static_assert(
        !requires {
          work.ready();
          work.cancel();
        }, "a Future's job has started already: write call([&] { return pool.submit(work); })");
    return detail::keeping_kind(work,
                                [&] { return guarded(detail::as_task(std::forward<W>(work))); });
  }

  /// From any thread.
  State state() const noexcept { return state_of(epoch_.load(detail::relaxed)); }

 private:
  /// The state, and above it a count of its changes, so that a slow call cannot speak for a later
  /// one.
  using Epoch = std::uint64_t;
  static constexpr Epoch one_change = 4;
  static State state_of(Epoch epoch) noexcept { return static_cast<State>(epoch % one_change); }

  template <class T>
  Task<T> guarded(Task<T> work) {
    const std::optional<Epoch> epoch = admit(detail::kind_of(work));
    Result<T> result = co_await as_result(std::move(work));
    if (epoch) record(*epoch, result.error());
    co_return std::move(result).value();
  }

  /// Throws if the work is not to run. Empty if it runs, but says nothing about the callee.
  std::optional<Epoch> admit(detail::TaskKind kind);
  /// `error` is null for a success.
  void record(Epoch epoch, const std::exception_ptr& error);
  void enter(State state) noexcept;

  const CircuitBreakerOptions options_;
  // These two are written under the lock. A healthy call only reads them, and they order no memory.
  std::atomic<Epoch> epoch_{0};
  std::atomic<std::size_t> failures_{0};
  detail::Lock lock_;
  TimePoint next_trial_;
};

/// The name of the enumerator.
std::string_view to_string(CircuitBreaker::State state) noexcept;

}  // namespace bulkhead
