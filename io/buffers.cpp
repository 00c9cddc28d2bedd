#include <algorithm>
#include <bit>
#include <cstdlib>
#include <new>
#include <string>

#include "bulkhead/aligned_buffer.hpp"
#include "bulkhead/buffer_pool.hpp"

namespace bulkhead {

AlignedBuffer::AlignedBuffer(std::size_t size, std::size_t alignment) {
  if (!std::has_single_bit(alignment)) {
    throw UsageError("the alignment of a buffer is " + std::to_string(alignment) +
                     "; it must be a power of two");
  }
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, sizeof(void*)), size) != 0) {
    throw std::bad_alloc();
  }
  bytes_ = {static_cast<std::byte*>(memory), size};
}

AlignedBuffer::~AlignedBuffer() { std::free(bytes_.data()); }

BufferPool::BufferPool(std::size_t count, std::size_t bytes_each)
    : bytes_each_(bytes_each), available_(count) {
  if (count == 0) throw UsageError("a BufferPool has 0 buffers; it must have 1 or more");
  spare_.reserve(count);  // So that a return cannot fail.
}

Task<BufferPool::Lease> BufferPool::acquire() { return detail::as_operation(make_lease()); }

Task<BufferPool::Lease> BufferPool::make_lease() {
  co_return Lease(*this, co_await available_.acquire());
}

BufferPool::Lease::Lease(BufferPool& pool, Semaphore::Permit permit)
    : pool_(&pool), permit_(std::move(permit)) {
  if (const detail::Locked locked(pool.lock_); !pool.spare_.empty()) {
    buffer_ = std::move(pool.spare_.back());
    pool.spare_.pop_back();
    return;
  }
  buffer_ = AlignedBuffer(pool.bytes_each_);
}

BufferPool::Lease::~Lease() {
  if (!permit_) return;
  const detail::Locked locked(pool_->lock_);
  pool_->spare_.push_back(std::move(buffer_));
}

}  // namespace bulkhead
