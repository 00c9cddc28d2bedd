#pragma once

#include <cstddef>
#include <string_view>

#include "bulkhead/semaphore.hpp"

namespace bulkhead {

/// A mutex for many readers or one writer, which a coroutine may hold across `co_await`. Waiters
/// hold no thread and are served in order, so a writer that waits keeps later readers out and
/// neither side starves. A stop ends a wait. It is not recursive, even for readers. Any thread may
/// call its members, at once. It must outlive its waiters and guards.
class SharedMutex {
 public:
  /// Unlocks when it ends, or on `release()`.
  using Guard = Semaphore::Permit;

  /// It starts unlocked.
  SharedMutex() noexcept : shares_(all, Semaphore::Kind::shared_mutex) {}
  /// With a name, for dumps and `bulkhead advise`. Copies it, or throws `std::bad_alloc`.
  explicit SharedMutex(std::string_view name) : shares_(all, Semaphore::Kind::shared_mutex, name) {}

  /// `const auto writing = co_await mutex.lock();` in a `Task`. A wait that is stopped throws the
  /// stop, and holds nothing.
  Semaphore::Acquire lock() noexcept { return {shares_, all}; }
  /// The same for a reader.
  Semaphore::Acquire lock_shared() noexcept { return {shares_, 1}; }

  /// An empty guard if anybody holds the mutex.
  Guard try_lock() noexcept { return shares_.try_acquire(all); }
  /// An empty guard if a writer holds the mutex, or waits for it.
  Guard try_lock_shared() noexcept { return shares_.try_acquire(); }

 private:
  // More than there is memory for readers.
  static constexpr std::size_t all = std::size_t{1} << 48;

  Semaphore shares_;
};

}  // namespace bulkhead
