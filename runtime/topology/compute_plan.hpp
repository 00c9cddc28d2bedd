#pragma once

#include <vector>

#include "runtime/topology/layout.hpp"

namespace bulkhead::detail {

struct ComputeRequest {
  const CpuPoolConfig* config = nullptr;
  Cpus allowed;                       ///< Never empty.
  Cpus permitted;                     ///< The same, with those that are kept for IO.
  const PoolPlan* settled = nullptr;  ///< If set, the pool stays there and the rest go around it.
};

/// Sizes the compute pools and divides the CPUs among them. One plan for each request, in order.
std::vector<PoolPlan> plan_compute(const Machine& machine,
                                   const std::vector<ComputeRequest>& requests);

}  // namespace bulkhead::detail
