#pragma once

// How a claimed job begins, and how every job ends in exactly one status. Each of these takes the
// pool's count of the job, which may be gone on return.

#include "runtime/pools/verdict.hpp"

namespace bulkhead::detail {

/// The `run` of a job, for the thread that is to begin it. It may yet be discarded there.
void begin_job(Runnable& job) noexcept;

/// Hands a claimed job that needs no permit to its queue, unless it is stopped.
void start_without_permit(Job& job) noexcept;

/// Runs a claimed job, or a resumption, on the calling thread until it ends or suspends. It goes on
/// at `target`. Under `serial` its forks stay on this thread. An entrant passes its `queues`.
void execute_nested(Runnable& runnable, ResumeTarget target, bool serial,
                    WorkQueues* queues = nullptr) noexcept;

/// The same, as a turn of its job that observers see.
void run_nested_turn(Runnable& runnable, ResumeTarget target, bool serial,
                     WorkQueues* queues = nullptr) noexcept;

/// Ends a claimed job that will never begin.
void discard_job(Job& job, Verdict verdict) noexcept;

/// Rejects a claimed job because its pool is full, and leaves its work alive for a handler.
void reject_but_keep_work(Job& job) noexcept;

/// Counts a job in and out that was never submitted, with an error that the caller has made.
void refuse_job(Job& job, Status status, std::exception_ptr error) noexcept;

/// Ends a job that was never submitted, and is not counted.
void skip_job(Job& job, Status status, std::exception_ptr error) noexcept;

}  // namespace bulkhead::detail
