#pragma once

#include <exception>

#include "bulkhead/detail/jobs/job.hpp"

namespace bulkhead::detail {

/// Why a job that has not begun must not. `ok` if it may.
struct Verdict {
  Status status = Status::ok;
  Refusal refusal = Refusal::none;  ///< If the status is `rejected`.

  explicit operator bool() const noexcept { return status != Status::ok; }
};

inline Verdict rejection(Refusal why) noexcept { return {Status::rejected, why}; }

/// From the job's stop, its wait, and for a daemon its pool's state.
Verdict verdict_on(const Job& job) noexcept;

/// The exception that stands for `verdict`. A rejection's names the reason and the pool's load.
std::exception_ptr error_for(const Job& job, Verdict verdict) noexcept;

}  // namespace bulkhead::detail
