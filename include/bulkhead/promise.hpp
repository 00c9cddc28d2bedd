#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "bulkhead/detail/jobs/promise_state.hpp"
#include "bulkhead/future.hpp"
#include "bulkhead/pool.hpp"

namespace bulkhead {

/// A future that a foreign callback completes, from any thread. Copies share it, and the first
/// outcome wins. If the last copy goes without one, the future fails. Every call on one that was
/// moved from throws `UsageError`.
template <class T>
class Promise {
 public:
  /// Continuations of the future run in `pool`.
  explicit Promise(Pool& pool, std::string name = {})
      : Promise(&detail::Access::job_pool(pool), std::move(name)) {}
  /// Takes the pool of the current job. Throws `UsageError` outside any.
  explicit Promise(std::string name = {}) : Promise(nullptr, std::move(name)) {}

  /// Gives the one future. Throws `UsageError` the second time.
  Future<T> future() const { return Future<T>(state().give_future()); }

  /// Makes the value from `args`; if that throws, the future fails. False, with the arguments
  /// untouched, if it had already ended or been cancelled.
  template <class... Args>
  bool set_value(Args&&... args) const {
    const auto held = detail::Ref<State>::share(&state());  // The waiter may destroy `*this`.
    if (!held->slot.claim()) return false;
    std::exception_ptr error;
    try {
      held->stored.emplace(std::forward<Args>(args)...);
    } catch (...) {
      error = std::current_exception();
    }
    const Status outcome = error ? Status::failed : Status::ok;
    held->publish(outcome, std::move(error));
    return true;
  }

  /// Fails the future. False if it had already ended. Throws `UsageError` for a null `error`.
  bool set_error(std::exception_ptr error) const {
    if (!error) throw UsageError("Promise::set_error needs an error: use set_value for success");
    return detail::Ref<State>::share(&state())->fail(Status::failed, std::move(error));
  }

  /// The future throws it as a std::system_error.
  bool set_error(std::error_code error) const {
    return set_error(error ? std::make_exception_ptr(std::system_error(error)) : nullptr);
  }

  /// Whether it has an outcome. After a cancel, the producer can give up.
  bool ready() const { return state().ready(); }

 private:
  struct State final : detail::PromiseState {
    using PromiseState::PromiseState;
    void* value() noexcept override { return &stored; }
    std::optional<detail::Value<T>> stored;
  };

  Promise(detail::JobPool* pool, std::string name)
      : state_(new State(pool, std::move(name)), [](State* state) { state->disown(); }) {}

  State& state() const {
    if (!state_) throw UsageError("this Promise was moved from: use the one that it was moved to");
    return *state_;
  }

  std::shared_ptr<State> state_;
};

}  // namespace bulkhead
