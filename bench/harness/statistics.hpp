#pragma once

namespace bulkhead::detail {

/// What the timing loop itself may add to a call, and so the least difference worth a verdict.
inline constexpr double resolution_ns = 0.05;

}  // namespace bulkhead::detail
