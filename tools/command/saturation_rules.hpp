#pragma once

// The rules for a compute pool that has more to do than its workers can.

#include "tools/command/finding.hpp"

namespace bulkhead::detail::command {

/// Its backlog is new jobs.
Verdict compute_saturated(const Evidence& pool);
/// Its backlog is jobs that have started.
Verdict resumption_backlog(const Evidence& pool);

/// Whether its workers are always busy, and each resumption waits for several turns of others.
bool has_resumptions_waiting(const Evidence& pool);
/// Whether its jobs look like a batch, for which only the end counts and a long queue is no fault.
bool is_batch(const Evidence& pool);

}  // namespace bulkhead::detail::command
