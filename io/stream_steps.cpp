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

// Helpers' calls at a file's position. Each holds a lock on that, which even a try would wait for,
// and nothing tells which descriptors share one. So no file is tried while there are any.
constinit std::atomic<unsigned> positions_held{0};

long transfer_at_position(IoOperation& op, bool appends) noexcept {
  positions_held.fetch_add(1, relaxed);
  const long result = appends ? append(op) : transfer(op);
  positions_held.fetch_sub(1, relaxed);
  return result;
}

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

/// How much to write to a pipe that is ready. A reader that has emptied it is likely to keep up.
/// Any other gets only what surely fits, so that it holds no helper.
std::size_t longest_write(int fd, long capacity) noexcept {
  int queued = 0;
  system_call(SYS_ioctl, fd, FIONREAD, &queued);
  constexpr long page = PIPE_BUF;
  // The first and the last page in use may each be nearly empty.
  const long room = std::max(capacity - queued - 2 * page, page);
  return queued == 0 ? SIZE_MAX : static_cast<std::size_t>(room);
}

/// Gives -EAGAIN unless the descriptor takes or gives something within a moment.
long transfer_with_peer(const IoOperation& op) noexcept {
  const long pipe_capacity = is_output(op) ? system_call(SYS_fcntl, op.fd, F_GETPIPE_SZ) : -1;
  // A write to a device is simply tried, since some never say that they are ready for one.
  if ((!is_output(op) || pipe_capacity >= 0) && !is_ready(op)) return -EAGAIN;
  // Even a call on a ready descriptor may block, as when another process comes first.
  const Interruptions interruptions;
  const long result =
      transfer(op, 0, pipe_capacity >= 0 ? longest_write(op.fd, pipe_capacity) : SIZE_MAX);
  return result == -EINTR ? -EAGAIN : result;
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
  if (!is_file ||
      (!is_output(op) && !has_flag(op.fd, O_DIRECT) && positions_held.load(relaxed) == 0)) {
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
  if (op.approach == once_ready) return transfer_with_peer(op);
  return transfer_at_position(op, is_output(op) && has_flag(op.fd, O_APPEND));
}

}  // namespace bulkhead::detail
