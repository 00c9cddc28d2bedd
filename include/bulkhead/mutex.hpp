#pragma once

#include <string_view>
#include "bulkhead/semaphore.hpp"

namespace bulkhead {

/// A mutex that a coroutine may hold across `co_await`. Waiters hold no thread and are served in
/// order, and a stop ends their wait. It is not recursive. Any thread may call its members, at
/// once. It must outlive its waiters and guards.
class Mutex {
 public:
  /// Unlocks when it ends, or on `release()`.
  using Guard = Semaphore::Permit;

  /// It starts unlocked.
  Mutex() noexcept : turn_(1, Semaphore::Kind::mutex) {}
  /// With a name, for dumps and `bulkhead advise`. Copies it, or throws `std::bad_alloc`.
  explicit Mutex(std::string_view name) : turn_(1, Semaphore::Kind::mutex, name) {}

  /// `const auto guard = co_await mutex.lock();` in a `Task`. A wait that is stopped throws the
  /// stop, and holds nothing.
  Semaphore::Acquire lock() noexcept { return {turn_, 1}; }

  /// An empty guard if the mutex is held.
  Guard try_lock() noexcept { return turn_.try_acquire(); }

 private:
  Semaphore turn_;
};

}  // namespace bulkhead
