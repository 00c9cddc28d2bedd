#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "bulkhead/future.hpp"
#include "bulkhead/pool.hpp"

namespace bulkhead {
namespace detail {

class PromiseState : public Completion {
 public:
  PromiseState(Pool& pool, std::string name);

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
  explicit Promise(Pool& pool, std::string name = {})
      : state_(new State(pool, std::move(name)), [](State* state) { state->disown(); }) {}

  /// Once only.
  Future<T> future() const { return Future<T>(state_->give_future()); }

  /// False, with the arguments untouched, if it had already ended or been cancelled.
  template <class... Args>
  bool set_value(Args&&... args) const {
    const auto state = detail::Ref<State>::share(state_.get());  // The waiter may destroy `*this`.
    if (!state->slot.claim()) return false;
    std::exception_ptr error;
    try {
      state->stored.emplace(std::forward<Args>(args)...);
    } catch (...) {
      error = std::current_exception();
    }
    const Status outcome = error ? Status::failed : Status::ok;
    state->publish(outcome, std::move(error));
    return true;
  }

  bool set_error(std::exception_ptr error) const {
    if (!error)
      throw UsageError("Promise::set_error needs an exception: use set_value for success");
    return detail::Ref<State>::share(state_.get())->fail(Status::failed, std::move(error));
  }

  /// Whether it has an outcome. After a cancel, the producer can give up.
  bool done() const noexcept { return state_->ready(); }

 private:
  struct State final : detail::PromiseState {
    using PromiseState::PromiseState;
    void* value() noexcept override { return &stored; }
    std::optional<detail::Value<T>> stored;
  };

  std::shared_ptr<State> state_;
};

}  // namespace bulkhead
