#pragma once

// What a job's timers and its stop token do to it.

#include "runtime/pools/verdict.hpp"

namespace bulkhead::detail {

/// Throws bad_alloc, with neither armed. A deadline that has passed stops the job at once.
void arm_deadline_and_token(Job& job);

/// For a job that is about to be admitted. Throws bad_alloc.
void arm_delay_and_max_wait(Job& job);

/// For a job with extras that ends. Afterwards none of the above is running or will run.
void disarm_stops(Job& job) noexcept;

/// Ends the job if it still waits to start, and says so. The caller holds a count of it.
bool withdraw_job(Job& job, Verdict verdict) noexcept;

}  // namespace bulkhead::detail
