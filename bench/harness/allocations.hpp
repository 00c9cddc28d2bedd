#pragma once

#include <cstdint>

namespace bulkhead::detail {

struct AllocationTotals {
  std::uint64_t blocks = 0, bytes = 0;
};

/// Of all threads, while an `AllocationCounting` existed.
AllocationTotals allocation_totals() noexcept;

/// Allocations are counted while one of these exists, and otherwise cost one load more than usual.
class AllocationCounting {
 public:
  AllocationCounting() noexcept;
  AllocationCounting(const AllocationCounting&) = delete;
  AllocationCounting& operator=(const AllocationCounting&) = delete;
  ~AllocationCounting();

  /// Whether the program's `operator new` is the one that counts.
  bool works() const;
};

}  // namespace bulkhead::detail
