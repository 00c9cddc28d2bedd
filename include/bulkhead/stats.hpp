#pragma once

#include <cstdint>
#include <iosfwd>

namespace bulkhead {

/// A pool's counters. An IO pool counts operations where the others count jobs.
struct Stats {
  // Since the start. At rest, `submitted` is the sum of the next five.
  std::uint64_t submitted = 0;
  std::uint64_t ok = 0;
  std::uint64_t failed = 0;
  std::uint64_t rejected = 0;
  std::uint64_t timed_out = 0;
  std::uint64_t cancelled = 0;

  // Now.
  std::uint64_t queued = 0;
  std::uint64_t active = 0;
  std::uint64_t overrunning = 0;  ///< Still running after their deadline.
  std::uint64_t threads = 0;
  std::uint64_t room = 0;  ///< What is left of `capacity`, or of the rings' depth.
  /// The high-water mark of `queued`. Where several threads submit, it may miss a brief peak by
  /// some dozens of jobs for each thread.
  std::uint64_t most_queued = 0;

  // Compute pools, since the start.
  std::uint64_t local_steals = 0;
  std::uint64_t remote_steals = 0;  ///< From a worker on another node.
  std::uint64_t sleeps = 0;

  // IO pools, since the start.
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;

  // Compute and blocking pools, now.
  std::uint64_t parked = 0;   ///< Waiting for room, and so not yet `queued`.
  std::uint64_t delayed = 0;  ///< Those of `queued` that are not due, and take none of `room`.
};

/// One line, leaving out what is zero.
std::ostream& operator<<(std::ostream& out, const Stats& stats);

}  // namespace bulkhead
