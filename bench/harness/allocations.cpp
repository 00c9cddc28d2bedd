#include "bench/harness/allocations.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "bulkhead/bench/allocations.hpp"
#include "bulkhead/bench/keep.hpp"

namespace bulkhead::detail {
namespace {

std::atomic<int> allocation_watchers = 0;
std::atomic<std::uint64_t> blocks_allocated = 0, bytes_allocated = 0;

void* try_allocate(std::size_t size, std::size_t alignment) {
  if (alignment <= alignof(std::max_align_t)) return std::malloc(size);
  void* block = nullptr;
  return posix_memalign(&block, alignment, size) == 0 ? block : nullptr;
}

}  // namespace

void* counted_new(std::size_t size, std::size_t alignment) {
  if (allocation_watchers.load(std::memory_order_relaxed) != 0) {
    ++blocks_allocated;
    bytes_allocated += size;
  }
  for (;;) {
    if (void* block = try_allocate(std::max<std::size_t>(size, 1), alignment)) return block;
    const std::new_handler handler = std::get_new_handler();
    if (handler == nullptr) throw std::bad_alloc();
    handler();
  }
}

void counted_delete(void* block) noexcept { std::free(block); }

AllocationTotals allocation_totals() noexcept { return {blocks_allocated, bytes_allocated}; }

AllocationCounting::AllocationCounting() noexcept { ++allocation_watchers; }
AllocationCounting::~AllocationCounting() { --allocation_watchers; }

bool AllocationCounting::works() const {
  const std::uint64_t before = blocks_allocated;
  void* probe = ::operator new(1);
  bench::keep(probe);
  ::operator delete(probe);
  return blocks_allocated != before;
}

}  // namespace bulkhead::detail
