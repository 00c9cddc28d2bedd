#pragma once

#include "tools/command/client.hpp"
#include "tools/command/evidence.hpp"

namespace bulkhead::detail::command {

/// Watches the process for `length`. Dumps and runs of samples take turns, so that what a dump
/// costs the process is in no sample.
Observation observe(const Client& client, Seconds length);

}  // namespace bulkhead::detail::command
