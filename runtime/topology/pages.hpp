#pragma once

#include <cstddef>
#include <optional>
#include <system_error>
#include <vector>

#include "runtime/topology/id_mask.hpp"

// The kernel's memory-policy calls. Containers often deny them, so each returns its error.

namespace bulkhead::detail {

std::size_t page_size() noexcept;

/// Of the CPU that the calling thread is on; -1 if the kernel will not say.
int current_node() noexcept;

/// Zeroed, untouched pages. Throws std::bad_alloc.
void* map_pages(std::size_t bytes);
void unmap_pages(void* pages, std::size_t bytes) noexcept;

/// Untouched pages will come from `node`, or from elsewhere once it is full.
std::error_code prefer_node(void* pages, std::size_t bytes, int node);
/// Untouched pages will come from each of `nodes` in turn.
std::error_code interleave(void* pages, std::size_t bytes, const std::vector<int>& nodes);
/// Moves the pages that exist to `node`, and leaves no policy on the range.
std::error_code migrate_pages(void* pages, std::size_t bytes, int node);

/// Where a thread's new pages come from.
enum class MemoryPolicy : unsigned char {
  none,   ///< The node that it is running on. NUMA balancing may move them later.
  local,  ///< The same, but with no balancing, as `numactl --localalloc` sets.
  other,  ///< Named nodes, as `numactl --membind` or `--interleave` sets.
};

/// The calling thread's.
MemoryPolicy memory_policy();
/// Whether the calling thread's policy names nodes, which the runtime must then not override.
inline bool has_imposed_memory_policy() { return memory_policy() == MemoryPolicy::other; }
/// Gives the calling thread `none` or `local`.
std::error_code set_memory_policy(MemoryPolicy policy);
/// The nodes that have memory and that the cpuset allows, if the kernel will say.
std::optional<IdMask> allowed_memory_nodes();

}  // namespace bulkhead::detail
