#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "runtime/base/owned_fd.hpp"

namespace bulkhead::detail {

/// A system call that answers as a ring does: with the result, or minus the error.
///
/// It bypasses the C library. ThreadSanitizer tracks descriptors there but not through a ring, and
/// would report races from the half that it saw.
template <class... Args>
long system_call(long number, Args... args) noexcept {
  const long result = syscall(number, args...);
  return result < 0 ? -errno : result;
}

/// Owns a descriptor for the pool's own use, if `fd` is one. It keeps clear of the standard
/// streams, which a program goes on writing to even if it was started without them.
inline OwnedFd private_fd(int fd) noexcept {
  OwnedFd made(fd);
  if (fd < 0 || fd > STDERR_FILENO) return made;
  return OwnedFd(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

/// As `private_fd` of what `call` returned, but throws std::system_error if there is none.
inline OwnedFd required_fd(int fd, const char* call) {
  OwnedFd made = private_fd(fd);
  if (!made) throw std::system_error(errno, std::generic_category(), call);
  return made;
}

/// What is written to `in` comes from `out`.
struct Pipe {
  OwnedFd out;
  OwnedFd in;
};

/// As `required_fd`, for a new pipe.
inline Pipe required_pipe(int flags, const char* call) {
  std::array ends{-1, -1};
  if (pipe2(ends.data(), flags | O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
  OwnedFd in(ends[1]);
  return {required_fd(ends[0], call), required_fd(in.release(), call)};
}

}  // namespace bulkhead::detail
