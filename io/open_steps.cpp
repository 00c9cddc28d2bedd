// The system calls that open and close a file. Either may take any time, so a helper makes them.
// The commonest case is spared that hand-off: reading a local file whose name is cached.

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "bulkhead/aligned_buffer.hpp"
#include "io/file_core.hpp"
#include "io/paths.hpp"
#include "io/reactor.hpp"
#include "io/steps.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

/// What the kernel has in memory about an open file, or zeros if it will not say.
struct statx status_in_memory(long fd, unsigned wanted) noexcept {
  struct statx found{};
  system_call(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, &found);
  return found;
}

std::uint64_t device_of(const struct statx& found) noexcept {
  return makedev(found.stx_dev_major, found.stx_dev_minor);
}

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

/// Gives the descriptor to the operation's file, learns what was opened, and gives its device.
std::uint64_t take_descriptor(const IoOperation& op, int fd) noexcept {
  auto& file = *static_cast<FileCore*>(op.data);
  file.fd = fd;
  // O_NONBLOCK was for the open alone.
  system_call(SYS_fcntl, fd, F_SETFL, op.flags & ~O_NONBLOCK);

  const bool direct = (op.flags & O_DIRECT) != 0;
  unsigned wanted = STATX_TYPE;
#ifdef STATX_DIOALIGN
  if (direct) wanted |= STATX_DIOALIGN;
#endif
  const struct statx found = status_in_memory(fd, wanted);
  file.type = type_of_mode(found.stx_mode);
  const bool is_regular = file.type == FileType::regular;
  file.is_seekable = is_regular || system_call(SYS_lseek, fd, 0L, SEEK_CUR) != -ESPIPE;
  file.only_reads_locally =
      is_regular && only_reads(op) && op.pool->local_devices.contains(device_of(found));
  file.is_pollable = !file.only_reads_locally && op.reactor->can_watch(fd);
  file.may_wait = file.is_pollable && !is_storage(fd);
  file.appends = is_regular && (op.flags & O_APPEND) != 0;
  if (direct) file.alignment = AlignedBuffer::default_alignment;
#ifdef STATX_DIOALIGN
  if (direct && found.stx_dio_offset_align != 0) {
    file.alignment = std::max(found.stx_dio_offset_align, found.stx_dio_mem_align);
  }
#endif
  return device_of(found);
}

}  // namespace

long open_file(const IoOperation& op) noexcept {
  const long fd = system_call(SYS_openat, AT_FDCWD, op.path, op.flags, op.mode);
  if (fd < 0) return fd == -EWOULDBLOCK ? 0 : fd;
  const std::uint64_t device = take_descriptor(op, static_cast<int>(fd));
  if (only_reads(op)) op.pool->local_devices.examine(device, static_cast<int>(fd));
  return fd;
}

bool try_open_file(const IoOperation& op) noexcept {
  if (!only_reads(op)) return false;
  // O_PATH finds the file without opening it.
  const long name = open_if_cached(op.path, O_PATH | O_CLOEXEC | (op.flags & O_NOFOLLOW));
  if (name < 0) return false;
  const struct statx named = status_in_memory(name, STATX_TYPE);
  system_call(SYS_close, name);
  if (!S_ISREG(named.stx_mode) || !op.pool->local_devices.contains(device_of(named))) return false;

  const long fd = open_if_cached(op.path, op.flags);
  if (fd >= 0) take_descriptor(op, static_cast<int>(fd));
  return fd >= 0;
}

bool closes_at_once(const IoOperation& op) noexcept {
  // The last close of a file that has lost its name frees all of its blocks.
  return static_cast<const FileCore*>(op.data)->only_reads_locally &&
         status_in_memory(op.fd, STATX_NLINK).stx_nlink != 0;
}

}  // namespace bulkhead::detail
