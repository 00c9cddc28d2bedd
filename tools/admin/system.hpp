#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <string>
#include <system_error>
#include <utility>

namespace bulkhead::detail::admin {

class Fd {
 public:
  explicit Fd(int fd = -1) noexcept : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  int fd_;
};

[[noreturn]] inline void fail(const std::string& what, int error = errno) {
  throw std::system_error(error, std::generic_category(), what);
}

/// To the end of the file, or until there are more than `most` bytes.
inline std::string read_from(const Fd& file, std::size_t most) {
  std::string text;
  std::array<char, 4096> block;
  while (text.size() <= most) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(file.get(), block.data(), block.size()));
    if (got < 0) fail("read");
    if (got == 0) break;
    text.append(block.data(), got);
  }
  return text;
}

/// A small file of /proc or /sys; empty if it is not there.
inline std::string kernel_file(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  try {
    return file ? read_from(file, 65536) : "";
  } catch (const std::system_error&) {
    return "";
  }
}

}  // namespace bulkhead::detail::admin
