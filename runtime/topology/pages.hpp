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

/// The calling thread's new pages will come from the node that it is running on.
std::error_code allocate_locally();
/// Whether the calling thread is under a policy such as `numactl --membind` or `--interleave` sets.
bool has_imposed_memory_policy();
/// The nodes that have memory and that the cpuset allows, if the kernel will say.
std::optional<IdMask> allowed_memory_nodes();

}  // namespace bulkhead::detail
