// The system calls of `read_some` and `write_all`, whose descriptor may be of any kind. The IO
// thread makes a call only if the kernel promises not to block. Otherwise a helper finds out what
// the descriptor is, which may itself take long.

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <algorithm>
#include <climits>

#include "io/appends.hpp"
#include "io/interruptions.hpp"
#include "io/steps.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

/// Unlike lseek, an empty preadv asks no file system and waits for no lock.
bool has_position(int fd) noexcept {
  return system_call(SYS_preadv, fd, 0L, 0L, 0L, 0L) != -ESPIPE;
}

bool has_flag(int fd, int flag) noexcept {
  const long flags = system_call(SYS_fcntl, fd, F_GETFL);
  return flags >= 0 && (flags & flag) != 0;
}

/// Such as /proc/kmsg and a trace pipe, which look like empty files and wait for events.
bool is_kernel_feed(int fd) noexcept {
  struct statfs system{};
  system_call(SYS_fstatfs, fd, &system);
  return system.f_type == PROC_SUPER_MAGIC || system.f_type == TRACEFS_MAGIC ||
         system.f_type == DEBUGFS_MAGIC;
}

/// How much to write to a descriptor that is ready. A reader that has emptied its pipe is likely to
/// keep up. Any other gets only what surely fits, so that it holds no helper.
std::size_t longest_write(int fd) noexcept {
  const long capacity = system_call(SYS_fcntl, fd, F_GETPIPE_SZ);
  int queued = 0;
  if (capacity < 0 || system_call(SYS_ioctl, fd, FIONREAD, &queued) < 0 || queued == 0) {
    return SIZE_MAX;
  }
  constexpr long page = PIPE_BUF;
  // The first and the last page in use may each be nearly empty.
  return static_cast<std::size_t>(std::max(capacity - queued - 2 * page, page));
}

}  // namespace

bool is_storage(int fd) noexcept {
  struct statx found{};
  const int how = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
  // If this fails, the transfer will say why.
  if (system_call(SYS_statx, fd, "", how, STATX_TYPE | STATX_SIZE, &found) < 0) return true;
  if (!S_ISREG(found.stx_mode)) return S_ISBLK(found.stx_mode) || S_ISDIR(found.stx_mode);
  return found.stx_size != 0 || !is_kernel_feed(fd);
}

bool try_on_stream(IoOperation& op, int& result) noexcept {
  if (op.needs_helper) return false;
  const bool is_file = has_position(op.fd);
  // Told not to wait, the kernel still waits for the disk under O_DIRECT, and may split an append.
  if (!is_file || (!is_output(op) && !has_flag(op.fd, O_DIRECT))) {
    result = static_cast<int>(transfer(op, RWF_NOWAIT));
    // Linux 5.9 and 5.10 may answer 0 before the end of a file.
    if (is_file ? result > 0 : result != -EOPNOTSUPP) return true;
  }
  op.needs_helper = true;
  return false;
}

long call_on_stream(IoOperation& op) noexcept {
  using enum IoOperation::Approach;
  if (op.approach == without_waiting) op.approach = is_storage(op.fd) ? plainly : once_ready;
  if (op.approach == plainly) {
    return is_output(op) && has_flag(op.fd, O_APPEND) ? append(op) : transfer(op);
  }
  if (!is_ready(op)) return -EAGAIN;
  // The call may block all the same: a terminal is ready with room for one byte, and another
  // process may come first.
  const Interruptions interruptions;
  return transfer(op, 0, is_output(op) ? longest_write(op.fd) : SIZE_MAX);
}

}  // namespace bulkhead::detail
