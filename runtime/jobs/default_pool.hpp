#pragma once

#include <memory>

#include "runtime/jobs/job_pool.hpp"

namespace bulkhead::detail {

/// Offers a runtime's first pool to `default_pool`, for as long as it lives.
void offer_default_pool(const std::shared_ptr<JobPool>& pool);

/// For a continuation of `all` of no futures, which names no pool: that of the current job, or else
/// the first of the oldest runtime that is running. Null if there is none.
PoolShare default_pool();

}  // namespace bulkhead::detail
