#pragma once

#include <string>

#include "bulkhead/detail/jobs/job.hpp"

namespace bulkhead::detail {

/// What ties a job to the future before it, and submits the job when that is ready.
struct Continuation : Callback, PooledObject {
  /// Lets a stopped job end without that future. False if it no longer waits for it.
  bool stop_following() noexcept;

  Job* job = nullptr;
  Ref<Completion> before;  ///< Under the job's lock. Null once it has ended.
  bool needs_success = false;
  bool follows_early_end = false;  ///< `before->depends_on_early_end()`.
  // The failure of `before`, which keeps its status and origin if the job lets it pass.
  Status status = Status::ok;
  std::exception_ptr error;
  std::string origin;
  std::atomic<bool> passed_on{false};  ///< Releases `origin` to `Job::origin`.
};

}  // namespace bulkhead::detail
