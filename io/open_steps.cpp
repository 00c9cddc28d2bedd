// The system calls that open and close a file. Either may take any time, so a helper makes them.
// The commonest case is spared that hand-off: reading a local file whose name is cached.

#include <algorithm>

#include "bulkhead/aligned_buffer.hpp"
#include "io/file_core.hpp"
#include "io/file_status.hpp"
#include "io/reactor.hpp"
#include "io/steps.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

bool only_reads(const IoOperation& op) noexcept { return (op.flags & O_ACCMODE) == O_RDONLY; }

/// Fails rather than ask a file system for a name.
long open_if_cached(const char* path, int flags) noexcept {
  // The kernel's `open_how`. Some builds of liburing define that name too, so its header clashes.
  constexpr std::uint64_t resolve_cached = 0x20;
  const struct {
    std::uint64_t flags, mode, resolve;
  } how{static_cast<unsigned>(flags), 0, resolve_cached};
  return system_call(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

struct statx status_of_opened(const IoOperation& op [[maybe_unused]], int fd) noexcept {
#ifdef STATX_DIOALIGN
  if ((op.flags & O_DIRECT) != 0) return status_in_memory(fd, STATX_BASIC_STATS | STATX_DIOALIGN);
#endif
  return status_in_memory(fd);
}

unsigned direct_alignment(const struct statx& found [[maybe_unused]]) noexcept {
#ifdef STATX_DIOALIGN
  if (found.stx_dio_offset_align != 0) {
    return std::max(found.stx_dio_offset_align, found.stx_dio_mem_align);
  }
#endif
  return AlignedBuffer::default_alignment;
}

/// Gives the descriptor to the operation's file, with what is known of it. May block, unless the
/// file `is_local`.
void take_descriptor(const IoOperation& op, int fd, const struct statx& found,
                     bool is_local) noexcept {
  auto& file = *static_cast<FileCore*>(op.data);
  file.fd = fd;
  // O_NONBLOCK was for the open alone.
  system_call(SYS_fcntl, fd, F_SETFL, op.flags & ~O_NONBLOCK);

  file.type = type_of_mode(found.stx_mode);
  const bool is_regular = file.type == FileType::regular;
  file.is_seekable = is_regular || system_call(SYS_lseek, fd, 0L, SEEK_CUR) != -ESPIPE;
  file.only_reads = only_reads(op);
  file.is_local = is_local;
  file.is_pollable = !is_local && op.reactor->can_watch(fd);
  file.may_wait = file.is_pollable && !is_storage(fd, found);
  file.appends = is_regular && (op.flags & O_APPEND) != 0;
  if ((op.flags & O_DIRECT) != 0) file.alignment = direct_alignment(found);
}

}  // namespace

long open_file(const IoOperation& op) noexcept {
  const auto fd = static_cast<int>(system_call(SYS_openat, AT_FDCWD, op.path, op.flags, op.mode));
  if (fd < 0) return fd == -EWOULDBLOCK ? 0 : fd;
  const struct statx found = status_of_opened(op, fd);
  const bool is_local =
      S_ISREG(found.stx_mode) && op.pool->local_devices.examine(device_of(found), fd);
  take_descriptor(op, fd, found, is_local);
  return fd;
}

bool try_open_file(const IoOperation& op) noexcept {
  if (!only_reads(op)) return false;
  // O_PATH finds the file without opening it.
  const auto name =
      static_cast<int>(open_if_cached(op.path, O_PATH | O_CLOEXEC | (op.flags & O_NOFOLLOW)));
  if (name < 0) return false;
  const struct statx found = status_of_opened(op, name);
  system_call(SYS_close, name);
  if (!S_ISREG(found.stx_mode) || !op.pool->local_devices.contains(device_of(found))) return false;

  const auto fd = static_cast<int>(open_if_cached(op.path, op.flags));
  if (fd >= 0) take_descriptor(op, fd, status_of_opened(op, fd), true);
  return fd >= 0;
}

bool closes_at_once(const IoOperation& op) noexcept {
  const auto& file = *static_cast<const FileCore*>(op.data);
  // The last close of a file that has lost its name frees all of its blocks.
  return file.is_local && file.only_reads && status_in_memory(op.fd).stx_nlink != 0;
}

}  // namespace bulkhead::detail
