#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "bulkhead/aligned_buffer.hpp"
#include "bulkhead/semaphore.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// A fixed number of aligned buffers that coroutines borrow in turn. Each is made on first need,
/// and the one returned last, likely still in a cache, is lent first. It must outlive its leases.
/// Any thread may use it.
class BufferPool {
 public:
  /// Returns its buffer when it ends.
  class [[nodiscard]] Lease {
   public:
    Lease(Lease&&) noexcept = default;
    ~Lease();

    /// The buffer, which holds whatever its last user left.
    std::span<std::byte> span() const noexcept { return buffer_.span(); }

   private:
    friend class BufferPool;
    Lease(BufferPool& pool, Semaphore::Permit permit);

    BufferPool* pool_;
    Semaphore::Permit permit_;
    AlignedBuffer buffer_;
  };

  /// Throws `UsageError` if `count` is 0.
  BufferPool(std::size_t count, std::size_t bytes_each);

  /// Waits until a buffer is free. Throws `TimedOut` or `Cancelled` if a stop ends the wait, and
  /// `std::bad_alloc` if the buffer cannot be made.
  Task<Lease> acquire();

 private:
  Task<Lease> make_lease();

  std::size_t bytes_each_;
  Semaphore available_;
  detail::Lock lock_;
  std::vector<AlignedBuffer> spare_;
};

}  // namespace bulkhead
