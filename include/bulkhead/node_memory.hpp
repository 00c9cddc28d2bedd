#pragma once

#include <memory_resource>
#include <optional>

namespace bulkhead {

// The resources are thread-safe and last as long as the process. Large blocks go back to the
// kernel when freed; small ones are kept for reuse. Where memory binding is denied they still
// work, and each page goes to the node that first touches it.

/// Memory on `node` (the kernel's number), whichever thread touches it. If that node is full or
/// has no memory, the nearest serves. Throws `UsageError` if this host has no such node.
std::pmr::memory_resource* node_memory(int node);

/// Memory whose pages go to each node in turn, for data that every node reads.
std::pmr::memory_resource* interleaved_memory();

/// The node that holds `address`. Empty if no page is there yet, or if the kernel will not say.
std::optional<int> node_of(const void* address);

}  // namespace bulkhead
