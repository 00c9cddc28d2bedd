#pragma once

#include <utility>

#include "bulkhead/detail/jobs/completion.hpp"

namespace bulkhead::detail {

/// The observer behind `Future::on_ready`. It frees itself once it has been called.
class ReadyCallback : private Callback, public PooledObject {
 public:
  virtual ~ReadyCallback() = default;

  /// Takes the observer's part in `completion`. `this` may be gone on return.
  void start(Ref<Completion> completion) noexcept;

 private:
  virtual void call(Completion& done) = 0;

  Ref<Completion> completion_;
};

template <class T, class F>
class ReadyCallbackOf final : public ReadyCallback {
 public:
  explicit ReadyCallbackOf(F function) : function_(std::move(function)) {}

 private:
  void call(Completion& done) override { function_(outcome_of(done)); }

  /// The function is called even if the value cannot be moved.
  static Result<T> outcome_of(Completion& done) {
    try {
      return done.take<T>();
    } catch (...) {
      return Result<T>(Status::failed, std::current_exception());
    }
  }

  F function_;
};

}  // namespace bulkhead::detail
