#pragma once

#include <string_view>

#include "bulkhead/context.hpp"
#include "bulkhead/detail/jobs/job.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// Work that a pool gave back without starting it: to a `when_full` handler, or from `shutdown`.
/// Its own future has ended. Submit it to any pool of any runtime, or `dismiss` it. One from
/// `shutdown` that is dropped without either goes to `Config::on_error`. For any thread.
class UnstartedJob {
 public:
  /// For the library. Unless it `is_taken`, dropping it is reported.
  UnstartedJob(detail::Ref<detail::Job> job, bool is_taken) noexcept
      : job_(std::move(job)), is_taken_(is_taken) {}
  UnstartedJob(UnstartedJob&&) noexcept = default;
  UnstartedJob& operator=(UnstartedJob other) noexcept {
    std::swap(job_, other.job_);
    std::swap(is_taken_, other.is_taken_);
    return *this;
  }
  ~UnstartedJob();

  /// What it was submitted with. Each is empty once this has been moved from.
  std::string_view name() const noexcept;
  std::string_view pool() const noexcept;
  Context context() const noexcept;

  /// Says that the caller has dealt with it, so that dropping it is no error.
  void dismiss() noexcept { is_taken_ = true; }

  /// Makes this `Work`. It runs in its own context, and its value is discarded. Throws `UsageError`
  /// if this has been moved from.
  Task<> operator()() &&;

 private:
  detail::Ref<detail::Job> job_;
  bool is_taken_;
};

}  // namespace bulkhead
