#include "io/file_status.hpp"

#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>

#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

/// Times that the clock cannot hold, past the year 2262 or before 1678, become its limits.
std::chrono::system_clock::time_point time_of(statx_timestamp stamp) noexcept {
  using namespace std::chrono;
  constexpr std::int64_t limit = duration_cast<seconds>(system_clock::duration::max()).count() - 1;
  return system_clock::time_point(
      seconds(std::clamp<std::int64_t>(stamp.tv_sec, -limit, limit)) +
      duration_cast<system_clock::duration>(nanoseconds(stamp.tv_nsec)));
}

/// Such as /proc/kmsg and a trace pipe, which look like empty files and wait for events.
bool is_kernel_feed(int fd) noexcept {
  const std::uint32_t kind = file_system_of(fd);
  return kind == PROC_SUPER_MAGIC || kind == TRACEFS_MAGIC || kind == DEBUGFS_MAGIC;
}

}  // namespace

struct statx status_in_memory(int fd, unsigned wanted) noexcept {
  struct statx found{};
  system_call(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, &found);
  return found;
}

std::uint32_t file_system_of(int fd) noexcept {
  struct statfs system{};
  system_call(SYS_fstatfs, fd, &system);
  return static_cast<std::uint32_t>(system.f_type);
}

bool is_storage(int fd, const struct statx& found) noexcept {
  if (found.stx_mask == 0) return true;  // The transfer will say what is wrong.
  if (!S_ISREG(found.stx_mode)) return S_ISBLK(found.stx_mode) || S_ISDIR(found.stx_mode);
  return found.stx_size != 0 || !is_kernel_feed(fd);
}

FileType type_of_mode(unsigned mode) noexcept {
  constexpr std::pair<unsigned, FileType> types[] = {
      {S_IFREG, FileType::regular},      {S_IFDIR, FileType::directory},
      {S_IFLNK, FileType::symlink},      {S_IFIFO, FileType::fifo},
      {S_IFSOCK, FileType::socket},      {S_IFCHR, FileType::character_device},
      {S_IFBLK, FileType::block_device},
  };
  for (const auto& [bits, type] : types) {
    if ((mode & S_IFMT) == bits) return type;
  }
  return FileType::unknown;
}

std::uint64_t device_of(const struct statx& found) noexcept {
  return makedev(found.stx_dev_major, found.stx_dev_minor);
}

FileStatus status_from(const struct statx& found) noexcept {
  return {.type = type_of_mode(found.stx_mode),
          .size = found.stx_size,
          .permissions = found.stx_mode & 07777U,
          .links = found.stx_nlink,
          .device = device_of(found),
          .inode = found.stx_ino,
          .modified = time_of(found.stx_mtime)};
}

}  // namespace bulkhead::detail
