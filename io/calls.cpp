#include "io/calls.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>

#include "bulkhead/detail/base/assert.hpp"
#include "io/appends.hpp"
#include "io/file_core.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

using Approach = OperationCore::Approach;

long make_call(OperationCore& op) noexcept {
  switch (op.code) {
    case IoCode::open:
      return open_file(op);
    case IoCode::close:
      return system_call(SYS_close, op.fd);
    case IoCode::read:
    case IoCode::write:
      if (is_append(op)) return append(op);
      return op.descriptor->may_wait ? call_on_stream(op) : transfer(op);
    case IoCode::write_vectored: {
      const msghdr& next = gather_of(op).next();
      return system_call(SYS_pwritev2, op.fd, next.msg_iov, next.msg_iovlen, op.offset + op.done,
                         0L, 0);
    }
    case IoCode::read_some:
    case IoCode::write_all:
      return call_on_stream(op);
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

Next absorb_read(OperationCore& op, std::size_t bytes) noexcept {
  const bool is_short = bytes < Transfer(op).size;
  op.done += bytes;
  // Under O_DIRECT only the end of the file is ragged, and a read from there is an error.
  if (bytes == 0 || op.done == op.size || op.done % op.alignment != 0) return Next::end;
  // Inside a block, a local file stops short only at its end. That spares a call that gives 0.
  constexpr std::uint64_t smallest_block = 512;
  const bool met_end =
      is_short && file_of(op).is_local && (op.offset + op.done) % smallest_block != 0;
  return met_end ? Next::end : Next::call;
}

Next absorb_error(OperationCore& op, int error) noexcept {
  const bool can_wait =
      op.approach == Approach::once_ready || (is_stream(op) && op.approach != Approach::plainly);
  if (error == EAGAIN && can_wait) return Next::readiness;
  // The descriptor is gone whatever close says, and its number may be another's by now.
  if (error == EINTR && op.code != IoCode::close) return Next::call;
  // A ring gives up in these ways on O_NONBLOCK files, and when it cannot start a kernel thread.
  const bool ring_gave_up = error == EAGAIN || error == ECANCELED;
  if (ring_gave_up && op.stage == OperationCore::Stage::in_ring) {
    op.needs_helper = true;
    return Next::call;
  }
  op.error = error;
  return Next::end;
}

}  // namespace

Transfer::Transfer(const OperationCore& op) noexcept
    : data(static_cast<std::byte*>(op.data) + op.done),
      size(static_cast<unsigned>(std::min(op.size - op.done, longest_transfer))),
      offset(is_stream(op) ? -1 : static_cast<std::int64_t>(op.offset + op.done)) {}

long transfer(const OperationCore& op, int flags, std::size_t most) noexcept {
  BULKHEAD_ASSERT(op.done <= op.size);
  const Transfer next(op);
  const iovec part{next.data, std::min<std::size_t>(next.size, most)};
  return system_call(is_output(op) ? SYS_pwritev2 : SYS_preadv2, op.fd, &part, 1L, next.offset, 0L,
                     flags);
}

int events_for(Ready awaited) {
  if (!awaited) throw UsageError("wait needs Ready::read, Ready::write or both");
  return (awaited & Ready::read ? int{EPOLLIN} : 0) | (awaited & Ready::write ? int{EPOLLOUT} : 0);
}

Ready readiness_of(int events) noexcept {
  return ((events & EPOLLIN) != 0 ? Ready::read : Ready::none) |
         ((events & EPOLLOUT) != 0 ? Ready::write : Ready::none);
}

bool is_ready(const OperationCore& op) noexcept {
  pollfd query{op.fd, is_output(op) ? short{POLLOUT} : short{POLLIN}, 0};
  timespec at_once{};
  return system_call(SYS_ppoll, &query, 1L, &at_once, 0L, 0L) != 0;
}

void choose_first_call(OperationCore& op) noexcept {
  if (is_on_socket(op)) return choose_first_call_on_socket(op);
  if (op.code != IoCode::read && op.code != IoCode::write && op.code != IoCode::write_vectored) {
    return;
  }
  // The ring takes a file that polls as ready for one that cannot block, which is untrue of FUSE.
  op.needs_helper = file_of(op).is_pollable || (is_append(op) && op.size > longest_transfer);
}

int perform(OperationCore& op) noexcept { return static_cast<int>(make_call(op)); }

bool try_perform(OperationCore& op, int& result) noexcept {
  if (is_stream(op)) return try_on_stream(op, result);
  if (op.code == IoCode::open) return try_open_file(op);
  if (op.code == IoCode::close && closes_at_once(op)) {
    result = perform(op);
    return true;
  }
  if (op.code != IoCode::read || op.alignment != 1) return false;
  result = static_cast<int>(transfer(op, RWF_NOWAIT));
  return result > 0;  // Linux 5.9 and 5.10 may answer 0 before the end of a file.
}

Next absorb(OperationCore& op, int result) noexcept {
  if (is_on_socket(op)) return absorb_on_socket(op, result);
  if (result < 0) return absorb_error(op, -result);
  switch (op.code) {
    case IoCode::read_some:
      op.done = static_cast<std::size_t>(result);
      return Next::end;
    case IoCode::read:
      return absorb_read(op, static_cast<std::size_t>(result));
    case IoCode::write_vectored:
      gather_of(op).advance(static_cast<std::size_t>(result));
      [[fallthrough]];
    case IoCode::write:
    case IoCode::write_all:
      op.done += static_cast<std::size_t>(result);
      if (op.done == op.size) return Next::end;
      if (result != 0) return Next::call;
      op.error = EIO;
      return Next::end;
    default:
      return Next::end;
  }
}

}  // namespace bulkhead::detail
