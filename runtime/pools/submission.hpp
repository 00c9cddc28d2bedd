#pragma once

#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {

/// Returns the count that the future of a prepared job holds.
Ref<Job> give_future(Job& job) noexcept;

/// Submits work that may use the caller's locals. The caller must then wait for its end.
void submit_borrowed(PoolCore& pool, Job& job, const JobOptions* options, Entry entry);

/// Submits it and blocks until it has ended.
void run_borrowed(PoolCore& pool, Job& job, const JobOptions* options, Entry entry);

}  // namespace bulkhead::detail
