// The system calls of `read_some` and `write_all`, whose descriptor may be of any kind. The IO
// thread makes a call only if the kernel promises not to block. Otherwise a helper finds out what
// the descriptor is, which may itself take long.

#include <sys/ioctl.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

#include "io/appends.hpp"
#include "io/calls.hpp"
#include "io/file_status.hpp"
#include "io/interruptions.hpp"
#include "io/reactor.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

// Helpers' calls at the position of a `File`, and of any other descriptor. Each holds a lock on
// that, which even a try would wait for. Two `File`s never share one, but any other descriptor may
// be a duplicate of anything.
constinit std::atomic<unsigned> calls_on_files{0};
constinit std::atomic<unsigned> calls_on_others{0};

bool has_flag(int fd, int flag) noexcept {
  const long flags = system_call(SYS_fcntl, fd, F_GETFL);
  return flags >= 0 && (flags & flag) != 0;
}

long transfer_at_position(OperationCore& op) noexcept {
  FileCore* file = op.descriptor != nullptr ? &file_of(op) : nullptr;
  const bool appends =
      is_output(op) && (file != nullptr ? file->appends : has_flag(op.fd, O_APPEND));
  std::atomic<unsigned>& calls = file != nullptr ? calls_on_files : calls_on_others;
  calls.fetch_add(1, relaxed);
  if (file != nullptr) file->calls_at_position.fetch_add(1, relaxed);
  const long result = appends ? append(op) : transfer(op);
  if (file != nullptr) file->calls_at_position.fetch_sub(1, relaxed);
  calls.fetch_sub(1, relaxed);
  return result;
}

bool has_position(const OperationCore& op) noexcept {
  if (op.descriptor != nullptr) return file_of(op).is_seekable;
  // Only one that has none is waited for before a helper has seen it.
  if (op.has_turn) return false;
  // Unlike lseek, an empty preadv asks no file system and waits for no lock.
  return system_call(SYS_preadv, op.fd, 0L, 0L, 0L, 0L) != -ESPIPE;
}

/// Whether a read that is told not to wait obeys, even if the descriptor has a position. Under
/// O_DIRECT it still waits for the disk.
bool can_try_read(const OperationCore& op) noexcept {
  if (calls_on_others.load(relaxed) != 0) return false;
  if (op.descriptor == nullptr) {
    return !op.has_turn && calls_on_files.load(relaxed) == 0 && !has_flag(op.fd, O_DIRECT);
  }
  const FileCore& file = file_of(op);
  // On another mount, a thread of the user's may hold the position for as long as a server likes.
  const bool is_near = file.is_local || file.type == FileType::block_device ||
                       file.type == FileType::character_device;
  return is_near && file.alignment == 1 && file.calls_at_position.load(relaxed) == 0;
}

/// Whether the result of a try stands. If not, a helper makes the call again.
bool is_answer(const OperationCore& op, int result) noexcept {
  // Linux 5.9 and 5.10, which are too old for a ring, may answer 0 before the end of a file.
  if (result > 0 || (result == 0 && op.reactor->has_ring())) return true;
  return result != -EOPNOTSUPP && !has_position(op);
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
long transfer_with_peer(const OperationCore& op) noexcept {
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

bool try_on_stream(OperationCore& op, int& result) noexcept {
  if (op.needs_helper) return false;
  if (op.descriptor != nullptr && file_of(op).is_nonblocking) {
    result = static_cast<int>(transfer(op));
    return true;
  }
  // A write at a position is never tried, since the kernel might split an append.
  if ((!is_output(op) && can_try_read(op)) || !has_position(op)) {
    result = static_cast<int>(transfer(op, RWF_NOWAIT));
    if (is_answer(op, result)) return true;
  }
  op.needs_helper = true;
  return false;
}

long call_on_stream(OperationCore& op) noexcept {
  using enum OperationCore::Approach;
  if (op.approach == without_waiting) {
    const bool may_wait = op.descriptor != nullptr ? op.descriptor->may_wait
                                                   : !is_storage(op.fd, status_in_memory(op.fd));
    op.approach = may_wait ? once_ready : plainly;
  }
  return op.approach == once_ready ? transfer_with_peer(op) : transfer_at_position(op);
}

}  // namespace bulkhead::detail
