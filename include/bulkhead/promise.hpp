#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "bulkhead/future.hpp"
#include "bulkhead/pool.hpp"

namespace bulkhead {
namespace detail {

class PromiseState : public Completion {
 public:
  /// Null stands for the pool of the current job.
  PromiseState(Pool* owner, std::string name);

  Ref<Completion> give_future();
  bool fail(Status outcome, std::exception_ptr cause) noexcept;
  /// The last `Promise` is gone.
  void disown() noexcept;

  std::string_view origin() const noexcept final { return name_; }
  void stop(Status reason) noexcept final;
  Ref<Completion> input(std::size_t /*index*/) noexcept final { return {}; }

 private:
  std::string name_;
  std::atomic<bool> future_given_{false};
};

}  // namespace detail

/// A future that a foreign callback completes, from any thread. Copies share it, and the first
/// outcome wins. If the last copy goes without one, the future fails.
template <class T>
class Promise {
 public:
  /// Steps chained to the future run in `pool`.
  explicit Promise(Pool& pool, std::string name = {}) : Promise(&pool, std::move(name)) {}
  /// Inside a job, whose pool it takes.
  explicit Promise(std::string name = {}) : Promise(nullptr, std::move(name)) {}

  /// Once only.
  Future<T> future() const { return Future<T>(state().give_future()); }

  /// False, with the arguments untouched, if it had already ended or been cancelled.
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

  Promise(Pool* pool, std::string name)
      : state_(new State(pool, std::move(name)), [](State* state) { state->disown(); }) {}

  State& state() const {
    if (!state_) throw UsageError("this Promise was moved from: use the one that it was moved to");
    return *state_;
  }

  std::shared_ptr<State> state_;
};

}  // namespace bulkhead
