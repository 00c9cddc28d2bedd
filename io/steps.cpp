#include "io/steps.hpp"

#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

#include "bulkhead/aligned_buffer.hpp"
#include "io/descriptor.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

using Approach = IoOperation::Approach;

// A cached transfer is copied on the IO thread. Between steps, others get a turn and stops are
// seen.
constexpr std::size_t longest_step = std::size_t{4} << 20;

long transfer(const IoOperation& op, int more_flags) noexcept {
  const Transfer step(op);
  const iovec part{step.data, step.size};
  return system_call(is_output(op) ? SYS_pwritev2 : SYS_preadv2, op.fd, &part, 1L, step.offset, 0L,
                     step.flags | more_flags);
}

long make_call(IoOperation& op) noexcept {
  switch (op.code) {
    case IoCode::open:
      return system_call(SYS_openat, AT_FDCWD, op.path, op.flags, op.mode);
    case IoCode::close:
      return system_call(SYS_close, op.fd);
    case IoCode::read:
    case IoCode::write:
    case IoCode::read_some:
    case IoCode::write_all:
      return transfer(op, 0);
    case IoCode::stat:
      return system_call(SYS_statx, op.fd < 0 ? AT_FDCWD : op.fd, stat_path(op), op.flags,
                         STATX_BASIC_STATS, op.data);
    case IoCode::sync:
      return system_call(op.flags != 0 ? SYS_fdatasync : SYS_fsync, op.fd);
    case IoCode::rename:
      return system_call(SYS_renameat2, AT_FDCWD, op.path, AT_FDCWD, op.data, 0);
    case IoCode::remove:
      return system_call(SYS_unlinkat, AT_FDCWD, op.path, op.flags);
    case IoCode::make_directory:
      return system_call(SYS_mkdirat, AT_FDCWD, op.path, op.mode);
    case IoCode::resize:
      return system_call(SYS_ftruncate, op.fd, op.offset);
    case IoCode::list:
      return list_some(op);
    default:
      return call_on_socket(op);
  }
}

bool is_seekable(int fd) noexcept { return system_call(SYS_lseek, fd, 0L, SEEK_CUR) != -ESPIPE; }

/// Learns what was opened, from what the kernel has in memory.
void take_descriptor(const IoOperation& op, int fd) noexcept {
  auto& file = *static_cast<Descriptor*>(op.data);
  file.fd = fd;
  // O_NONBLOCK was for the open alone.
  system_call(SYS_fcntl, fd, F_SETFL, op.flags & ~O_NONBLOCK);

  const bool direct = (op.flags & O_DIRECT) != 0;
  unsigned wanted = STATX_TYPE;
#ifdef STATX_DIOALIGN
  if (direct) wanted |= STATX_DIOALIGN;
#endif
  struct statx found{};
  system_call(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, &found);
  file.type = type_of_mode(found.stx_mode);
  file.is_seekable = file.type == FileType::regular || is_seekable(fd);
  if (direct) file.alignment = AlignedBuffer::default_alignment;
#ifdef STATX_DIOALIGN
  if (direct && found.stx_dio_offset_align != 0) {
    file.alignment = std::max(found.stx_dio_offset_align, found.stx_dio_mem_align);
  }
#endif
}

Next absorb_error(IoOperation& op, int error) noexcept {
  // The descriptor is gone whatever close says, and its number may be another's by now.
  const bool may_repeat = op.code != IoCode::close || error == ECANCELED;
  if (is_stream(op) && op.approach != Approach::plainly) {
    if (error == EAGAIN) return Next::readiness;
    // Some file systems answer a write that must not wait with EINVAL.
    const bool unsupported = error == EOPNOTSUPP || (error == EINVAL && is_output(op));
    if (unsupported && op.approach == Approach::without_waiting) {
      op.approach = Approach::once_ready;
      return Next::readiness;
    }
  }
  if (may_repeat && error == EINTR) return Next::step;
  // A ring gives up in these ways on O_NONBLOCK files, and when it cannot start a kernel thread.
  const bool ring_gave_up = error == EAGAIN || error == ECANCELED;
  if (may_repeat && ring_gave_up && op.stage == IoOperation::Stage::in_ring) {
    op.needs_helper = true;
    return Next::step;
  }
  if (op.code == IoCode::open && error == EAGAIN && (op.flags & O_NONBLOCK) != 0) {
    op.flags &= ~O_NONBLOCK;  // Another process has a lease, which the kernel will break.
    return Next::step;
  }
  op.error = error;
  return Next::end;
}

}  // namespace

Transfer::Transfer(const IoOperation& op) noexcept
    : data(static_cast<std::byte*>(op.data) + op.done),
      offset(is_stream(op) ? -1 : static_cast<std::int64_t>(op.offset + op.done)),
      flags(is_stream(op) && op.approach == Approach::without_waiting ? RWF_NOWAIT : 0) {
  // A pipe that is ready has room for this much.
  const bool might_block = op.code == IoCode::write_all && op.approach == Approach::once_ready;
  size = static_cast<unsigned>(std::min(op.size - op.done, might_block ? PIPE_BUF : longest_step));
}

int perform(IoOperation& op) noexcept { return static_cast<int>(make_call(op)); }

bool try_perform(IoOperation& op, int& result) noexcept {
  // Linux 5.9 and 5.10 may answer RWF_NOWAIT with 0 before the end of a file, so that is not
  // trusted.
  if (is_stream(op) && op.approach == Approach::without_waiting) {
    result = perform(op);
    if (result == 0 && op.size != 0 && system_call(SYS_lseek, op.fd, 0L, SEEK_CUR) >= 0) {
      op.approach = Approach::plainly;
      return false;
    }
    return true;
  }
  if (op.code != IoCode::read || op.alignment != 1) return false;
  result = static_cast<int>(transfer(op, RWF_NOWAIT));
  return result > 0;
}

Next absorb(IoOperation& op, int result) noexcept {
  if (op.socket != nullptr) return absorb_on_socket(op, result);
  if (result < 0) return absorb_error(op, -result);
  switch (op.code) {
    case IoCode::open:
      take_descriptor(op, result);
      return Next::end;
    case IoCode::read_some:
      op.done = static_cast<std::size_t>(result);
      return Next::end;
    case IoCode::read:
      op.done += static_cast<std::size_t>(result);
      // Under O_DIRECT only the end of the file is ragged, and a read from there is an error.
      return result == 0 || op.done == op.size || op.done % op.alignment != 0 ? Next::end
                                                                              : Next::step;
    case IoCode::write:
    case IoCode::write_all:
      op.done += static_cast<std::size_t>(result);
      if (op.done == op.size) return Next::end;
      if (result != 0) return Next::step;
      op.error = EIO;
      return Next::end;
    default:
      return Next::end;
  }
}

}  // namespace bulkhead::detail
