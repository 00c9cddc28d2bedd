#pragma once

#include <stop_token>
#include <string_view>

#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/duration.hpp"

/// About the job that the caller is part of. Unless they say otherwise, these may be called
/// outside any job too.
namespace bulkhead::this_task {

/// Whether a deadline, a cancel or a sibling's failure has stopped the caller's work.
inline bool stop_requested() noexcept {
  const detail::StopScope* scope = detail::this_thread.scope;
  return scope != nullptr && scope->stop_reason() != Status::ok;
}

/// Throws `TimedOut` or `Cancelled` if a stop was requested.
inline void throw_if_stopped() {
  if (const detail::StopScope* scope = detail::this_thread.scope) scope->throw_if_stopped();
}

/// A token for the caller's stop, which outside any job never comes. Its callbacks run on a thread
/// kept for such calls, shortly after the stop.
std::stop_token stop_token();

/// The earliest deadline that binds the caller, or `TimePoint::max()` if there is none.
inline TimePoint deadline() noexcept {
  const detail::StopScope* scope = detail::this_thread.scope;
  return scope != nullptr ? scope->deadline : TimePoint::max();
}

/// The time on the clock that the job's deadlines follow.
TimePoint now() noexcept;

/// The kernel's number of the node that the calling thread belongs to.
int node() noexcept;

/// A number below `worker_count` that no other thread at work in this compute pool has. It stays
/// the same until the caller suspends or leaves `CpuPool::enter`. Throws `UsageError` on a thread
/// that is neither a worker nor inside `enter`.
std::size_t worker_index();
/// The size for an array that `worker_index` indexes: the workers that the pool may come to have,
/// and a few places for callers of `enter`. Only `reconfigure` raises it, and nothing lowers it. A
/// blocking job gets that of the pool that its loops go to. Outside any job it throws `UsageError`.
std::size_t worker_count();

/// The name of the job's pool. Empty outside any job.
std::string_view pool_name() noexcept;
/// The job's `JobOptions::name`. Empty if it has none.
std::string_view name() noexcept;

}  // namespace bulkhead::this_task
