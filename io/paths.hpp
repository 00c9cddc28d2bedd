#pragma once

#include <cerrno>
#include <string>

#include "bulkhead/file.hpp"
#include "io/io_request.hpp"

// What the operations that name a path have in common.

namespace bulkhead::detail {

/// The system would take a path with a null character for a shorter one.
inline int path_error(const std::string& path) noexcept {
  return path.find('\0') == std::string::npos ? 0 : EINVAL;
}

/// Keeps `path` for as long as the request needs it.
Task<> on_path(IoCore& pool, std::string path, IoRequest request);

Task<FileStatus> stat(IoCore& pool, std::string path, int flags);

}  // namespace bulkhead::detail
