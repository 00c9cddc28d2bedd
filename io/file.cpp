#include "bulkhead/file.hpp"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <limits>

#include "io/descriptor.hpp"
#include "io/io_core.hpp"
#include "io/system.hpp"

namespace bulkhead {
namespace detail {
namespace {

/// The home of a close that nobody waits for.
struct Dropped final : Executor {
  void schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept override {
    for (Runnable* runnable : batch) {
      auto* file = static_cast<Descriptor*>(runnable);
      if (file->status == Status::ok) {
        delete file;
      } else {
        file->run = &report;
        file->pool->services().run_user_code(*file);
      }
    }
  }

  static void report(Runnable& runnable) noexcept {
    const std::unique_ptr<Descriptor> file(static_cast<Descriptor*>(&runnable));
    IoCore& pool = *file->pool;
    pool.services().call_hook(pool.name(), "close", [&] { file->throw_outcome(); });
  }
};

constinit Dropped dropped;

IoRequest positioned(IoCode code, const Descriptor& file, std::span<const std::byte> bytes,
                     std::uint64_t offset) noexcept {
  // Past this limit an offset is negative to the kernel, and -1 has a meaning of its own.
  const bool too_far = offset > std::numeric_limits<std::int64_t>::max() - bytes.size();
  return {.code = code,
          .fd = file.fd,
          .path = file.path,
          .data = const_cast<std::byte*>(bytes.data()),
          .size = bytes.size(),
          .offset = offset,
          .alignment = file.alignment,
          .error = !file.is_seekable ? ESPIPE : (too_far ? EINVAL : 0)};
}

Task<> close_now(OwnedDescriptor file) {
  if (!file) co_return;
  file->pool->services().require_own_process();
  co_await IoOperation(*file->pool, {IoCode::close, std::exchange(file->fd, -1), file->path});
}

/// Times that the clock cannot hold, past the year 2262 or before 1678, become its limits.
std::chrono::system_clock::time_point time_of(statx_timestamp stamp) noexcept {
  using namespace std::chrono;
  constexpr std::int64_t limit = duration_cast<seconds>(system_clock::duration::max()).count() - 1;
  return system_clock::time_point(
      seconds(std::clamp<std::int64_t>(stamp.tv_sec, -limit, limit)) +
      duration_cast<system_clock::duration>(nanoseconds(stamp.tv_nsec)));
}

}  // namespace

Task<> on_path(IoCore& pool, std::string path, IoRequest request) {
  request.path = path.c_str();
  request.error = path_error(path);
  co_await IoOperation(pool, request);
}

void DropDescriptor::operator()(Descriptor* file) const noexcept {
  // The pool waits for the close, which therefore need not keep it alive.
  const std::shared_ptr<IoCore> pool = std::move(file->owner);
  if (file->fd >= 0 && pool->services().in_own_process()) {
    file->home = {&dropped, this_thread.home.affinity};
    pool->submit(*file);
    return;
  }
  if (file->fd >= 0) system_call(SYS_close, file->fd);
  delete file;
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

Task<FileStatus> stat(IoCore& pool, int fd, std::string path, int flags) {
  struct statx found{};
  const IoRequest request{.code = IoCode::stat, .fd = fd, .data = &found, .flags = flags};
  co_await on_path(pool, std::move(path), request);
  co_return FileStatus{.type = type_of_mode(found.stx_mode),
                       .size = found.stx_size,
                       .permissions = found.stx_mode & 07777U,
                       .links = found.stx_nlink,
                       .device = makedev(found.stx_dev_major, found.stx_dev_minor),
                       .inode = found.stx_ino,
                       .modified = time_of(found.stx_mtime)};
}

}  // namespace detail

using detail::Descriptor;
using detail::IoCode;
using detail::IoOperation;
using detail::IoRead;

Descriptor& File::opened() const {
  if (!descriptor_) throw UsageError("this File is not open: get one from IoPool::open");
  return *descriptor_;
}

int File::fd() const noexcept { return descriptor_ ? descriptor_->fd : -1; }
const std::string& File::path() const { return opened().name; }
FileType File::type() const { return opened().type; }
std::size_t File::alignment() const { return opened().alignment; }

IoRead File::read(std::span<std::byte> buffer, std::uint64_t offset) const {
  const Descriptor& file = opened();
  return {*file.pool, detail::positioned(IoCode::read, file, buffer, offset)};
}

IoOperation File::write(std::span<const std::byte> bytes, std::uint64_t offset) const {
  const Descriptor& file = opened();
  return {*file.pool, detail::positioned(IoCode::write, file, bytes, offset)};
}

IoOperation File::sync() const {
  const Descriptor& file = opened();
  return {*file.pool, {IoCode::sync, file.fd, file.path}};
}

IoOperation File::sync_data() const {
  const Descriptor& file = opened();
  return {*file.pool, {.code = IoCode::sync, .fd = file.fd, .path = file.path, .flags = 1}};
}

IoOperation File::resize(std::uint64_t size) const {
  const Descriptor& file = opened();
  return {*file.pool, {.code = IoCode::resize, .fd = file.fd, .path = file.path, .offset = size}};
}

Task<FileStatus> File::stat() const {
  const Descriptor& file = opened();
  return detail::stat(*file.pool, file.fd, file.name, AT_EMPTY_PATH);
}

Task<> File::close() { return detail::close_now(std::move(descriptor_)); }

}  // namespace bulkhead
