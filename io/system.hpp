#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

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

/// A descriptor for the pool's own use.
class PrivateFd {
 public:
  /// Takes what `call` returned. It keeps clear of the standard streams, which a program goes on
  /// writing to even if it was started without them.
  PrivateFd(int fd, const char* call) : fd_(fd) {
    int error = errno;
    if (fd >= 0 && fd <= STDERR_FILENO) {
      fd_ = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
      error = errno;
      close(fd);
    }
    if (fd_ < 0) throw std::system_error(error, std::generic_category(), call);
  }
  PrivateFd(const PrivateFd&) = delete;
  PrivateFd& operator=(const PrivateFd&) = delete;
  ~PrivateFd() { close(fd_); }

  int get() const noexcept { return fd_; }

 private:
  int fd_;
};

}  // namespace bulkhead::detail
