#include "bulkhead/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <limits>

#include "io/file_core.hpp"
#include "io/file_status.hpp"
#include "io/paths.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {
namespace detail {
namespace {

IoRequest positioned(IoCode code, const FileCore& file, const void* data, std::size_t size,
                     std::uint64_t offset) noexcept {
  // Past this limit an offset is negative to the kernel, and -1 has a meaning of its own.
  const bool too_far = offset > std::numeric_limits<std::int64_t>::max() - size;
  return {.code = code,
          .path = file.path.c_str(),
          .data = const_cast<void*>(data),
          .size = size,
          .offset = offset,
          .alignment = file.alignment,
          .error = !file.is_seekable ? ESPIPE : (too_far ? EINVAL : 0)};
}

Task<> write_gathered(Ref<FileCore> file, Gather gather, std::uint64_t offset) {
  co_await operation_on(*file,
                        positioned(IoCode::write_vectored, *file, &gather, gather.size(), offset));
}

Task<> write_joined(Ref<FileCore> file, Parts parts, std::uint64_t offset) {
  const std::vector<std::byte> all = parts.joined();
  co_await operation_on(*file, positioned(IoCode::write, *file, all.data(), all.size(), offset));
}

template <class Operation>
Operation at_own_position(IoCode code, FileCore& file, std::span<const std::byte> bytes) noexcept {
  return operation_on<Operation>(file, {.code = code,
                                        .path = file.path.c_str(),
                                        .data = const_cast<std::byte*>(bytes.data()),
                                        .size = bytes.size()});
}

Task<FileStatus> stat_file(Ref<FileCore> file) {
  struct statx found{};
  co_await operation_on(
      *file,
      {.code = IoCode::stat, .path = file->path.c_str(), .data = &found, .flags = AT_EMPTY_PATH});
  co_return status_from(found);
}

}  // namespace

Task<> on_path(IoCore& pool, std::string path, IoRequest request) {
  request.path = path.c_str();
  request.error = path_error(path);
  co_await IoOperation(pool, request);
}

Task<FileStatus> stat(IoCore& pool, std::string path, int flags) {
  struct statx found{};
  co_await on_path(pool, std::move(path), {.code = IoCode::stat, .data = &found, .flags = flags});
  co_return status_from(found);
}

}  // namespace detail

using detail::FileCore;
using detail::IoCode;
using detail::IoOperation;
using detail::IoRead;
using detail::operation_on;

FileCore& File::core() const {
  if (!core_) throw UsageError("this File is empty: get one from IoPool::open");
  return *core_;
}

int File::fd() const noexcept { return detail::open_fd_of(core_.get()); }
const std::string& File::path() const { return core().path; }
FileType File::type() const { return core().type; }
std::size_t File::alignment() const { return core().alignment; }

IoRead File::read(detail::BorrowedBuffer buffer, std::uint64_t offset) const {
  return operation_on<IoRead>(core(), detail::positioned(IoCode::read, core(), buffer.view.data(),
                                                         buffer.view.size(), offset));
}

IoOperation File::write(detail::BorrowedBytes bytes, std::uint64_t offset) const {
  return operation_on(core(), detail::positioned(IoCode::write, core(), bytes.view.data(),
                                                 bytes.view.size(), offset));
}

Task<> File::write_vectored(const detail::Parts& parts, std::uint64_t offset) const {
  const auto file = detail::Ref<FileCore>::share(&core());
  // A record may have more parts than one call takes, and only a plain write waits for a device.
  const bool joins = file->appends || file->may_wait;
  return detail::as_operation(joins ? detail::write_joined(file, parts, offset)
                                    : detail::write_gathered(file, detail::Gather(parts), offset));
}

IoRead File::read_some(detail::BorrowedBuffer buffer) const {
  detail::require_room(buffer.view, "read_some");
  return detail::at_own_position<IoRead>(IoCode::read_some, core(), buffer.view);
}

IoOperation File::write_all(detail::BorrowedBytes bytes) const {
  return detail::at_own_position<IoOperation>(IoCode::write_all, core(), bytes.view);
}

IoOperation File::sync() const {
  return operation_on(core(), {.code = IoCode::sync, .path = path().c_str()});
}

IoOperation File::sync_data() const {
  return operation_on(core(), {.code = IoCode::sync, .path = path().c_str(), .flags = 1});
}

IoOperation File::resize(std::uint64_t size) const {
  return operation_on(core(), {.code = IoCode::resize, .path = path().c_str(), .offset = size});
}

Task<FileStatus> File::stat() const {
  return detail::as_operation(detail::stat_file(detail::Ref<FileCore>::share(&core())));
}

Task<> File::close() const {
  return detail::as_operation(FileCore::close_and_wait(detail::Ref<FileCore>::share(core_.get())));
}

std::string_view to_string(FileType type) noexcept {
  return detail::spelling(type, {"unknown", "regular", "directory", "symlink", "fifo", "socket",
                                 "character_device", "block_device"});
}

}  // namespace bulkhead
