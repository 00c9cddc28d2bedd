#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/base/owned_fd.hpp"

// Reading small files, such as those in /proc and /sys. A stream would do, but a program that
// another thread starts could inherit its descriptor. All is inline, because the admin library and
// the harness cannot link to the core's private code.

namespace bulkhead::detail {

/// Holds none, and leaves `errno` set, if the file cannot be opened.
inline OwnedFd open_to_read(const char* path, int flags = 0) noexcept {
  return OwnedFd(::open(path, O_RDONLY | O_CLOEXEC | flags));
}

/// What one read gives, which is empty at the end. Null, with `errno` set, if it fails.
inline std::optional<std::string_view> read_part(const OwnedFd& file,
                                                 std::span<char> buffer) noexcept {
  const ssize_t got = TEMP_FAILURE_RETRY(::read(file.get(), buffer.data(), buffer.size()));
  if (got < 0) return std::nullopt;
  return std::string_view(buffer.data(), static_cast<std::size_t>(got));
}

/// To the end of the file, or until there are more than `most` bytes. Null, with `errno` set, if a
/// read fails.
inline std::optional<std::string> read_rest(const OwnedFd& file,
                                            std::size_t most = std::string::npos) {
  std::string text;
  std::array<char, 4096> buffer;
  while (text.size() <= most) {
    const std::optional<std::string_view> part = read_part(file, buffer);
    if (!part) return std::nullopt;
    if (part->empty()) break;
    text += *part;
  }
  return text;
}

/// Empty if the file cannot be read.
inline std::string read_small_file(const std::string& path) {
  return read_rest(open_to_read(path.c_str())).value_or("");
}

}  // namespace bulkhead::detail
