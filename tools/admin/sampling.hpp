#pragma once

#include <chrono>
#include <cstddef>

#include "bulkhead/runtime.hpp"
#include "tools/admin/http.hpp"
#include "tools/admin/wire.hpp"

namespace bulkhead::detail::admin {

inline constexpr std::size_t longest_sampling_ms = 1000;

/// Samples each compute pool at least twice, for about `length` or until a `pause` fails.
SampleRuns sample_compute_pools(Runtime& runtime, std::chrono::milliseconds length,
                                const Pause& pause);

}  // namespace bulkhead::detail::admin
