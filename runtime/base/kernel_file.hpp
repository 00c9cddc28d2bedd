#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string_view>

namespace bulkhead::detail {

/// The start of a file in /proc or /sys; empty if it cannot be read. A stream would allocate, and
/// its descriptor could be inherited by a program that another thread starts.
class KernelFile {
 public:
  explicit KernelFile(const char* path) noexcept {
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    size_ = read(fd, bytes_.data(), bytes_.size());
    close(fd);
  }

  std::string_view text() const noexcept {
    return {bytes_.data(), size_ > 0 ? static_cast<std::size_t>(size_) : 0};
  }

 private:
  std::array<char, 128> bytes_{};
  ssize_t size_ = 0;
};

}  // namespace bulkhead::detail
