#pragma once

// The rules for a compute pool whose workers are idle, wait for each other or do little of use.

#include "tools/command/finding.hpp"

namespace bulkhead::detail::command {

/// A smaller share of the workers' time is not worth a finding.
inline constexpr double notable_share = 0.15;
/// With fewer samples, a share that is notable cannot be told from one that is not.
inline constexpr double least_samples = 30;

Verdict contended_async_lock(const Evidence& pool);
Verdict contended_thread_lock(const Evidence& pool);
Verdict too_fine_tasks(const Evidence& pool);
Verdict too_fine_forks(const Evidence& pool);
/// A serial section or an imbalanced split, whichever costs more.
Verdict idle_workers(const Evidence& pool);
Verdict workers_off_cpu(const Evidence& pool);

/// Whether the process uses nearly all of its CPUs, so that no idle worker is a loss.
bool fills_its_cpus(const Evidence& pool);
/// Whether the pool loses much time to waits for a CPU, whoever has it.
bool waits_for_cpus(const Evidence& pool);

}  // namespace bulkhead::detail::command
