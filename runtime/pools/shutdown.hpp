#pragma once

#include <span>

#include "runtime/pools/managed_pool.hpp"

namespace bulkhead::detail {

using Pools = std::span<ManagedPool* const>;

/// Throws `UsageError` if `call` would wait for the very thread or job that makes it.
void require_outside(Pools pools, const char* call);

void begin_drain(Pools pools) noexcept;

/// Ends what has not started, then asks what has to stop.
void cancel_all(Pools pools) noexcept;

/// Marks idle pools as stopped and joins their threads.
void stop_idle(Pools pools) noexcept;

std::vector<RunningJob> running_in(Pools pools);

/// All of the steps. If a job is stuck, the pools keep their threads.
ShutdownReport shut_down(Pools pools, Duration grace);

}  // namespace bulkhead::detail
