#pragma once

// The benchmark harness. Link with bulkhead-bench; it does not need the runtime.

#include "bulkhead/bench/allocations.hpp"
#include "bulkhead/bench/body.hpp"
#include "bulkhead/bench/curve.hpp"
#include "bulkhead/bench/keep.hpp"
#include "bulkhead/bench/latency.hpp"
#include "bulkhead/bench/measure.hpp"
#include "bulkhead/bench/suite.hpp"
#include "bulkhead/bench/threads.hpp"
#include "bulkhead/errors.hpp"
