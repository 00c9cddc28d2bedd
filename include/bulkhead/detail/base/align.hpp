#pragma once

#include <cstddef>
#include <cstdint>

namespace bulkhead::detail {

/// The first address from `start` on that is a multiple of `alignment`, a power of two.
inline std::byte* align_up(std::byte* start, std::size_t alignment) noexcept {
  return start + -reinterpret_cast<std::uintptr_t>(start) % alignment;
}

}  // namespace bulkhead::detail
