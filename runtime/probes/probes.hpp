#pragma once

#include "runtime/probes/tracer.hpp"
#include "runtime/probes/tripwire.hpp"

namespace bulkhead::detail {

/// What the layers of one runtime tell its observers through.
struct Probes {
  Tripwire watchdog;  ///< Tripped after a submission, and by a worker that has found work.
  Tracer tracer;
};

}  // namespace bulkhead::detail
