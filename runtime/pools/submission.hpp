#pragma once

// How a job gets into a pool, and what a full pool does with it.

#include "bulkhead/job_options.hpp"
#include "runtime/pools/ticket.hpp"

namespace bulkhead::detail {

class PoolCore;

/// Binds a new job to `pool`, its options and the caller's context. Throws `UsageError`.
void prepare_job(PoolCore& pool, Job& job, Entry entry, const JobOptions* options);

/// The options alone, for a job that was prepared without them.
void set_options(Job& job, const JobOptions& options);

/// Takes one count of a prepared job. Returns `ok` if it is in or parked, and else how it ended.
/// A submitter that can wait for room passes `wait`, and must await the outcome of any ticket that
/// it gets.
Status submit_job(Job& job, RoomWait* wait = nullptr) noexcept;

/// Prepares and submits borrowed work. The caller must then wait for its outcome.
void submit_borrowed(PoolCore& pool, Job& job, Entry entry, const JobOptions* options);

/// The same for a plain function that the calling thread runs to its end, with an entrant's
/// `queues` or else serially.
void run_on_entering_thread(PoolCore& pool, Job& job, WorkQueues* queues);

}  // namespace bulkhead::detail
