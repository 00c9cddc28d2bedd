#pragma once

#include <stop_token>
#include <string_view>

#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/duration.hpp"

/// About the job that the caller is part of. All of these may be called outside any job too.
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

/// The name of the job's pool. Empty outside any job.
std::string_view pool_name() noexcept;
/// The job's `JobOptions::name`. Empty if it has none.
std::string_view name() noexcept;

}  // namespace bulkhead::this_task
