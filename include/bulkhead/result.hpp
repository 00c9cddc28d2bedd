#pragma once

#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "bulkhead/detail/base/value.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead {

/// A value, or how and why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  /// A success.
  explicit Result(detail::Value<T> value) : value_(std::move(value)) {}
  /// A failure. Throws `UsageError` if `status` is `ok` or `error` is null.
  Result(Status status, std::exception_ptr error, std::string_view job = {})
      : status_(status), error_(std::move(error)), job_(job) {
    if (ok() || !error_) throw UsageError("a Result needs a value, or a failure and its exception");
  }

  /// How it ended. It is true, and `ok`, if there is a value.
  Status status() const noexcept { return status_; }
  bool ok() const noexcept { return status_ == Status::ok; }
  explicit operator bool() const noexcept { return ok(); }

  /// The value, or throws the error.
  decltype(auto) value() & {
    throw_if_failed();
    if constexpr (!std::is_void_v<T>) return *value_;
  }
  decltype(auto) value() const& {
    throw_if_failed();
    if constexpr (!std::is_void_v<T>) return *value_;
  }
  T value() && {
    throw_if_failed();
    return detail::unwrap<T>(std::move(*value_));
  }

  /// The value, or else `fallback`.
  detail::Value<T> value_or(detail::Value<T> fallback) const& {
    return ok() ? *value_ : std::move(fallback);
  }
  detail::Value<T> value_or(detail::Value<T> fallback) && {
    return std::move(ok() ? *value_ : fallback);
  }

  /// Null if the status is `ok`.
  const std::exception_ptr& error() const noexcept { return error_; }
  /// The error's `what()`, or an empty string.
  std::string message() const { return message_of(error_); }
  /// The name of the job that raised the error, if it came through a future.
  const std::string& job() const noexcept { return job_; }

 private:
  void throw_if_failed() const {
    if (!ok()) std::rethrow_exception(error_);
  }

  Status status_ = Status::ok;
  std::optional<detail::Value<T>> value_;
  std::exception_ptr error_;
  std::string job_;
};

}  // namespace bulkhead
