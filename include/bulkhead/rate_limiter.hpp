#pragma once

#include <cstddef>
#include <optional>

#include "bulkhead/mutex.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

struct RateLimit {
  double per_second = 0;  ///< Must be set, above 0.
  std::size_t burst = 1;  ///< The most that can be saved up. It starts full.
};

/// A token bucket, on the clock of its callers' jobs. Any number of jobs, in any pools, may share
/// it. It must outlive the calls made on it.
class RateLimiter {
 public:
  /// Throws `UsageError` unless the rate is above 0 and finite, and the burst 1 or more.
  explicit RateLimiter(const RateLimit& limit);

  /// Waits, in order, until the units are there. A wait that is stopped throws the stop, and has
  /// taken none. More than `burst` is a `UsageError`.
  Task<> acquire(std::size_t units = 1);

  /// False if the units are not there, or others are waiting. From any thread.
  [[nodiscard]] bool try_acquire(std::size_t units = 1) noexcept;

 private:
  Task<> wait_for(std::size_t units);
  /// Takes the units, or says when they will be there.
  std::optional<TimePoint> take(std::size_t units, Duration lateness) noexcept;

  const RateLimit limit_;
  std::atomic<std::size_t> waiters_{0};
  Mutex front_;  // Held by the one waiter that watches the clock.

  detail::Lock lock_;
  double tokens_;
  std::optional<TimePoint> counted_at_;
};

}  // namespace bulkhead
