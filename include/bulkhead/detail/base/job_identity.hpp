#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <string_view>

#include "bulkhead/detail/base/stop_listener.hpp"

namespace bulkhead::detail {

class Environment;
class ErrorChains;

/// The time that threads have spent on the turns of some jobs. It belongs to their pool.
struct TurnTime {
  std::atomic<std::int64_t> nanoseconds{0};
};

/// What the layers below jobs know of a job.
class JobIdentity {
 public:
  /// Empty if it has none.
  virtual std::string_view name() const noexcept = 0;
  /// Null, unless the job was never started, and its operation runs only to give back what it
  /// holds. Then this is the error for every wait in it.
  virtual std::exception_ptr refusal() const noexcept = 0;
  /// Of its pool.
  virtual Environment& environment() const noexcept = 0;

  /// Null unless its turns after the first are timed. Set as it begins. Each turn reads it, so it
  /// comes first, which keeps it off the cache line of the stop tree's lock.
  TurnTime* turn_time = nullptr;
  /// Its shields, and the waits that no stop ends.
  ListenerList unstoppable;
  /// Owned, and guarded by the lock of that list. Null until an exception leaves one of its tasks.
  ErrorChains* error_chains = nullptr;

 protected:
  ~JobIdentity() = default;
};

}  // namespace bulkhead::detail
