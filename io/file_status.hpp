#pragma once

#include <sys/stat.h>

#include <cstdint>

#include "bulkhead/file.hpp"

// What the kernel says of a file.

namespace bulkhead::detail {

/// What the kernel has in memory about an open file, or zeros if it will not say. Never blocks.
struct statx status_in_memory(int fd, unsigned wanted = STATX_BASIC_STATS) noexcept;

/// The magic number of the file's file system, or 0 if it will not say. May block.
std::uint32_t file_system_of(int fd) noexcept;

/// Whether the descriptor holds data, and so has no peer to wait for. May block. A FUSE file can be
/// polled all the same, but to do that might block the IO thread.
bool is_storage(int fd, const struct statx& found) noexcept;

FileType type_of_mode(unsigned mode) noexcept;
std::uint64_t device_of(const struct statx& found) noexcept;
FileStatus status_from(const struct statx& found) noexcept;

}  // namespace bulkhead::detail
