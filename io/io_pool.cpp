#include "bulkhead/io_pool.hpp"

#include <fcntl.h>

#include "io/calls.hpp"
#include "io/file_core.hpp"
#include "io/io_core.hpp"
#include "io/opening.hpp"
#include "io/paths.hpp"
#include "io/pauses.hpp"

namespace bulkhead {

using detail::as_operation;
using detail::FileCore;
using detail::IoCode;
using detail::IoOperation;
using detail::IoRead;

namespace {

int flags_of(const OpenOptions& options) {
  const bool creates = options.create || options.exclusive;
  const bool writes = options.write || options.append || options.truncate || creates;
  if (!options.read && !writes) throw UsageError("open needs .read or .write to be true");
  // O_NONBLOCK, because an open that waits for a FIFO's other end or a lease could not be stopped.
  return O_CLOEXEC | O_NOCTTY | O_NONBLOCK |
         (writes ? (options.read ? O_RDWR : O_WRONLY) : O_RDONLY) | (creates ? O_CREAT : 0) |
         (options.append ? O_APPEND : 0) | (options.exclusive ? O_EXCL : 0) |
         (options.truncate ? O_TRUNC : 0) | (options.direct ? O_DIRECT : 0) |
         (options.follow_symlink ? 0 : O_NOFOLLOW);
}

Task<> open_core(FileCore& file, OpenOptions options) {
  for (detail::Pauses pauses;;) {
    co_await detail::open_after_closes(*file.pool, {.code = IoCode::open,
                                                    .path = file.path.c_str(),
                                                    .data = &file,
                                                    .flags = flags_of(options),
                                                    .mode = options.permissions,
                                                    .error = detail::path_error(file.path)});
    if (file.size_of_all) co_return;
    if (file.fd >= 0) co_return file.pool->files.add(file);
    co_await pauses.next();  // Another process has a lease, which the kernel has begun to break.
  }
}

Task<File> open_path(detail::IoCore& pool, std::string path, OpenOptions options) {
  detail::Owned<FileCore> file(new FileCore(pool.share(), std::move(path)));
  co_await open_core(*file, options);
  co_return File(std::move(file));
}

Task<FileHead> read_from_start(detail::IoCore& pool, std::string path,
                               std::span<std::byte> buffer) {
  detail::Owned<FileCore> core(new FileCore(pool.share(), std::move(path)));
  core->room_for_all = buffer;
  co_await open_core(*core, {});
  if (core->size_of_all) co_return FileHead{*core->size_of_all, {}};
  File file(std::move(core));
  const std::size_t size = co_await file.read(buffer, 0);
  co_return FileHead{size, size == buffer.size() ? std::move(file) : File()};
}

Task<> rename_path(detail::IoCore& pool, std::string from, std::string to) {
  co_await IoOperation(pool, {.code = IoCode::rename,
                              .path = from.c_str(),
                              .data = to.data(),
                              .error = detail::path_error(from + to)});
}

template <class Operation>
Operation on_stream(detail::IoCore& pool, detail::IoRequest request) {
  pool.services().process.require_current();
  const detail::Ref<detail::FileCore> file = pool.files.find(request.fd);
  request.descriptor = file.get();
  return {pool, request};
}

}  // namespace

detail::IoCore& IoPool::core() const noexcept { return static_cast<detail::IoCore&>(managed()); }

Task<File> IoPool::open(std::string path, OpenOptions options) {
  return as_operation(open_path(core(), std::move(path), options));
}

Task<FileHead> IoPool::read_head(std::string path, detail::BorrowedBuffer buffer) {
  return as_operation(read_from_start(core(), std::move(path), buffer.view));
}

Task<FileStatus> IoPool::stat(std::string path) {
  return as_operation(detail::stat(core(), std::move(path), 0));
}

Task<FileStatus> IoPool::lstat(std::string path) {
  return as_operation(detail::stat(core(), std::move(path), AT_SYMLINK_NOFOLLOW));
}

Task<> IoPool::rename(std::string from, std::string to) {
  return as_operation(rename_path(core(), std::move(from), std::move(to)));
}

Task<> IoPool::unlink(std::string path) {
  return as_operation(detail::on_path(core(), std::move(path), {IoCode::remove}));
}

Task<> IoPool::make_directory(std::string path, unsigned permissions) {
  return as_operation(detail::on_path(core(), std::move(path),
                                      {.code = IoCode::make_directory, .mode = permissions}));
}

Task<> IoPool::remove_directory(std::string path) {
  return as_operation(
      detail::on_path(core(), std::move(path), {.code = IoCode::remove, .flags = AT_REMOVEDIR}));
}

Directory IoPool::list(std::string path) { return {core().share(), std::move(path)}; }
Walk IoPool::walk(std::vector<std::string> roots) { return {core().share(), std::move(roots)}; }

detail::IoWait IoPool::wait(int fd, Ready awaited) {
  return on_stream<detail::IoWait>(
      core(), {.code = IoCode::wait, .fd = fd, .flags = detail::events_for(awaited)});
}

IoRead IoPool::read_some(int fd, detail::BorrowedBuffer buffer) {
  detail::require_room(buffer.view, "read_some");
  return on_stream<IoRead>(core(), {.code = IoCode::read_some,
                                    .fd = fd,
                                    .data = buffer.view.data(),
                                    .size = buffer.view.size()});
}

IoOperation IoPool::write_all(int fd, detail::BorrowedBytes bytes) {
  auto* data = const_cast<std::byte*>(bytes.view.data());
  return on_stream<IoOperation>(
      core(), {.code = IoCode::write_all, .fd = fd, .data = data, .size = bytes.view.size()});
}

IoBackend IoPool::backend() const { return core().backend(); }
IoPoolConfig IoPool::config() const { return core().config<IoPoolConfig>(); }
void IoPool::reconfigure(const IoPoolConfig& config) { core().reconfigure(config); }

}  // namespace bulkhead
