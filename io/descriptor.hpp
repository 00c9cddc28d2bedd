#pragma once

#include <cerrno>
#include <memory>
#include <string>

#include "bulkhead/file.hpp"

namespace bulkhead::detail {

/// The inside of a `File` or a `Directory`. It is also the operation that closes it when dropped,
/// so that dropping cannot fail.
struct Descriptor : IoOperation {
  Descriptor(std::shared_ptr<IoCore> owner, std::string name) noexcept
      : IoOperation(*owner, {.code = IoCode::close}),
        owner(std::move(owner)),
        name(std::move(name)) {
    path = this->name.c_str();
  }

  std::shared_ptr<IoCore> owner;
  std::string name;
  FileType type = FileType::unknown;
  bool is_seekable = true;
};

/// The system would take a path with a null character for a shorter one.
inline int path_error(const std::string& path) noexcept {
  return path.find('\0') == std::string::npos ? 0 : EINVAL;
}

FileType type_of_mode(unsigned mode) noexcept;

/// Keeps `path` for as long as the request needs it.
Task<> on_path(IoCore& pool, std::string path, IoRequest request);

/// `fd` is -1 to go by `path`.
Task<FileStatus> stat(IoCore& pool, int fd, std::string path, int flags);

}  // namespace bulkhead::detail
