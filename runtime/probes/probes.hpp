#pragma once

#include "runtime/base/parker.hpp"
#include "runtime/probes/tracer.hpp"

namespace bulkhead::detail {

/// What the layers of one runtime tell its observers through.
struct Probes {
  Parker<> watchdog;  ///< Woken after a submission, and by a worker that has found work.
  Tracer tracer;
};

}  // namespace bulkhead::detail
