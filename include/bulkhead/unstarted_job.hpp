#pragma once

#include <string_view>

#include "bulkhead/context.hpp"
#include "bulkhead/detail/jobs/job.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// Work that a pool gave back without starting it: to a `when_full` handler, or from `shutdown`.
/// Its own future has ended. Record it, drop it, or submit it to any pool of any runtime.
class UnstartedJob {
 public:
  explicit UnstartedJob(detail::Ref<detail::Job> job) noexcept : job_(std::move(job)) {}
  UnstartedJob(UnstartedJob&&) noexcept = default;
  UnstartedJob& operator=(UnstartedJob other) noexcept {
    std::swap(job_, other.job_);
    return *this;
  }
  ~UnstartedJob();

  std::string_view name() const noexcept;
  std::string_view pool() const noexcept;
  Context context() const noexcept;

  /// Makes this `Work`. It runs in its own context, and its value is discarded.
  Task<> operator()() &&;

 private:
  detail::Ref<detail::Job> job_;
};

}  // namespace bulkhead
