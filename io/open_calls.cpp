// The system calls that open and close a file. Either may take any time, so a helper makes them.
// The commonest case is spared that hand-off: reading a local file whose name is cached.

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "bulkhead/aligned_buffer.hpp"
#include "io/calls.hpp"
#include "io/file_core.hpp"
#include "io/file_status.hpp"
#include "io/reactor.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

// To free this much takes about as long as one cached transfer.
constexpr std::uint64_t largest_to_free = std::uint64_t{1} << 20;

bool only_reads(const OperationCore& op) noexcept { return (op.flags & O_ACCMODE) == O_RDONLY; }

/// Fails rather than ask a file system for a name.
long open_if_cached(const char* path, int flags) noexcept {
  // The kernel's `open_how`. Some builds of liburing define that name too, so its header clashes.
  constexpr std::uint64_t resolve_cached = 0x20;
  const struct {
    std::uint64_t flags, mode, resolve;
  } how{static_cast<unsigned>(flags), 0, resolve_cached};
  return system_call(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

/// Opens the very file that `probe` stands for, whatever has become of its name.
int reopen(int descriptor_folder, int probe, int flags) noexcept {
  std::array<char, 16> number{};
  std::to_chars(number.data(), number.data() + number.size(), probe);
  return static_cast<int>(
      system_call(SYS_openat, descriptor_folder, number.data(), flags & ~O_NOFOLLOW));
}

struct statx status_of_opened(const OperationCore& op [[maybe_unused]], int fd) noexcept {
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
void take_descriptor(const OperationCore& op, int fd, const struct statx& found,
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

/// Whether the last close of a local file cannot take long. That of one that has lost its name
/// frees its pages and blocks. A file may lose it after this look, so only its size bounds that
/// work.
bool is_quick_to_close(const struct statx& found) noexcept {
  constexpr std::uint64_t block_size = 512;
  return found.stx_nlink != 0 &&
         std::max<std::uint64_t>(found.stx_size, found.stx_blocks * block_size) <= largest_to_free;
}

/// True if it has read all of a local file from the cache, and closed it.
bool try_read_all(OperationCore& op, int fd, const struct statx& found) noexcept {
  auto& file = *static_cast<FileCore*>(op.data);
  if (found.stx_size >= file.room_for_all.size() || !is_quick_to_close(found)) return false;
  // One byte more shows whether it has grown.
  const iovec room{file.room_for_all.data(), static_cast<std::size_t>(found.stx_size) + 1};
  const long got = system_call(SYS_preadv2, fd, &room, 1L, 0L, 0L, RWF_NOWAIT);
  if (got != static_cast<long>(found.stx_size)) return false;
  system_call(SYS_close, fd);
  file.size_of_all = op.done = static_cast<std::size_t>(got);
  return true;
}

}  // namespace

long open_file(const OperationCore& op) noexcept {
  const int probe = std::exchange(static_cast<FileCore*>(op.data)->fd, -1);
  if (probe >= 0) system_call(SYS_close, probe);
  const auto fd = static_cast<int>(system_call(SYS_openat, AT_FDCWD, op.path, op.flags, op.mode));
  if (fd < 0) return fd == -EWOULDBLOCK ? 0 : fd;
  const struct statx found = status_of_opened(op, fd);
  const bool is_local =
      S_ISREG(found.stx_mode) && op.pool->local_devices.examine(device_of(found), fd);
  take_descriptor(op, fd, found, is_local);
  return fd;
}

bool try_open_file(OperationCore& op) noexcept {
  const int descriptors = op.reactor->descriptor_folder();
  if (!only_reads(op) || op.needs_helper || descriptors < 0) return false;
  op.needs_helper = true;  // If this fails, it is not tried again.
  // O_PATH finds the file without opening it.
  const auto probe =
      static_cast<int>(open_if_cached(op.path, O_PATH | O_CLOEXEC | (op.flags & O_NOFOLLOW)));
  if (probe < 0) return false;
  const struct statx found = status_of_opened(op, probe);
  const bool is_local =
      S_ISREG(found.stx_mode) && op.pool->local_devices.contains(device_of(found));
  const int fd = is_local ? reopen(descriptors, probe, op.flags) : -1;
  if (fd < 0) {
    // By now the probe may be the last hold on a file that has lost its name, so a helper closes
    // it: in `open_file`, or as it closes any file if the operation is stopped before that.
    static_cast<FileCore*>(op.data)->fd = probe;
    return false;
  }
  system_call(SYS_close, probe);
  if (!try_read_all(op, fd, found)) take_descriptor(op, fd, found, true);
  return true;
}

bool closes_at_once(const OperationCore& op) noexcept {
  const auto& file = *static_cast<const FileCore*>(op.data);
  return file.is_local && file.only_reads && is_quick_to_close(status_in_memory(op.fd));
}

}  // namespace bulkhead::detail
