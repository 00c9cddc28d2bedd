#pragma once

// How a trace or a profile starts, and takes in the turns that are under way.

#include <cstddef>

#include "bulkhead/detail/base/call_ref.hpp"
#include "runtime/observation/dump.hpp"

namespace bulkhead::detail {

void start_trace(Services& services, Pools pools, std::size_t events_per_thread);

/// Of all work.
void start_profile(Services& services, Pools pools);

/// Of `call` and the work that inherits its context.
Profile profile_call(Profiler& profiler, CallRef call);

}  // namespace bulkhead::detail
