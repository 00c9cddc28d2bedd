// The public face of IO: operations as awaitables, files, and the pool.

#include "bulkhead/file.hpp"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <limits>

#include "bulkhead/io_pool.hpp"
#include "io/descriptor.hpp"
#include "io/io_core.hpp"
#include "io/socket_core.hpp"
#include "io/steps.hpp"
#include "io/system.hpp"
#include "runtime/text.hpp"

namespace bulkhead {
namespace detail {

const char* verb_of(const IoOperation& op) noexcept {
  constexpr std::array verbs{"open",           "close",        "read",    "write",     "read",
                             "write",          "stat",         "sync",    "rename",    "unlink",
                             "make directory", "resize",       "list",    "listen on", "accept on",
                             "connect to",     "receive from", "send to", "send to"};
  static_assert(verbs.size() == static_cast<std::size_t>(IoCode::send_vectored) + 1);
  const bool is_rmdir = op.code == IoCode::remove && op.flags != 0;
  return is_rmdir ? "remove directory" : verbs[static_cast<std::size_t>(op.code)];
}

std::string summary_of(const IoOperation& op) {
  std::string text = verb_of(op);
  if (op.socket != nullptr) return text + ' ' + in_quotes(op.socket->address().to_string());
  text += op.path != nullptr ? ' ' + in_quotes(op.path) : " descriptor " + std::to_string(op.fd);
  if (op.code == IoCode::rename) text += " to " + in_quotes(static_cast<const char*>(op.data));
  return text;
}

namespace {

std::string account_of(const IoOperation& op) {
  std::string text = summary_of(op);
  if (op.done != 0) text += " after " + std::to_string(op.done) + " bytes";
  if (op.error == EINVAL && op.alignment != 1 && op.size != 0) {
    text += " (O_DIRECT needs address, length and offset in multiples of " +
            std::to_string(op.alignment) + ")";
  }
  return text;
}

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

int flags_of(const OpenOptions& options) {
  const bool creates = options.create || options.exclusive;
  const bool writes = options.write || options.append || options.truncate || creates;
  if (!options.read && !writes) throw UsageError("open needs .read or .write to be true");
  // O_NONBLOCK, because an open that waits for the other end of a FIFO could not be stopped.
  return O_CLOEXEC | O_NOCTTY | O_NONBLOCK |
         (writes ? (options.read ? O_RDWR : O_WRONLY) : O_RDONLY) | (creates ? O_CREAT : 0) |
         (options.append ? O_APPEND : 0) | (options.exclusive ? O_EXCL : 0) |
         (options.truncate ? O_TRUNC : 0) | (options.direct ? O_DIRECT : 0) |
         (options.follow_symlink ? 0 : O_NOFOLLOW);
}

Task<> on_path(IoCore& pool, std::string path, IoRequest request) {
  request.path = path.c_str();
  request.error = path_error(path);
  co_await IoOperation(pool, request);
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

bool IoOperation::await_suspend(std::coroutine_handle<> caller) {
  pool->services().require_own_process();
  capture(caller);
  if (home.executor == nullptr) [[unlikely]] {
    throw UsageError("IO must be awaited inside a job: give the coroutine to submit or run");
  }
  return pool->submit(*this);
}

void IoOperation::throw_outcome() const {
  if (status == Status::failed) throw IoError(error, account_of(*this), done);
  if (status == Status::rejected) {
    throw Rejected(account_of(*this) + ": pool " + in_quotes(pool->name()) + " has been shut down");
  }
  if (status == Status::timed_out) throw TimedOut(account_of(*this) + ": timed out", done);
  const bool closed = socket != nullptr && socket->is_closed();
  throw Cancelled(account_of(*this) + (closed ? ": the socket was closed" : ": cancelled"), done);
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

detail::IoCore& IoPool::core() const noexcept { return static_cast<detail::IoCore&>(managed()); }

Task<File> IoPool::open(std::string path, OpenOptions options) {
  detail::OwnedDescriptor file(new Descriptor(core().share(), std::move(path)));
  co_await IoOperation(core(), {.code = IoCode::open,
                                .path = file->path,
                                .data = file.get(),
                                .flags = detail::flags_of(options),
                                .mode = options.permissions,
                                .error = detail::path_error(file->name)});
  co_return File(std::move(file));
}

Task<FileStatus> IoPool::stat(std::string path) {
  return detail::stat(core(), -1, std::move(path), 0);
}

Task<FileStatus> IoPool::lstat(std::string path) {
  return detail::stat(core(), -1, std::move(path), AT_SYMLINK_NOFOLLOW);
}

Task<> IoPool::rename(std::string from, std::string to) {
  co_await IoOperation(core(), {.code = IoCode::rename,
                                .path = from.c_str(),
                                .data = to.data(),
                                .error = detail::path_error(from + to)});
}

Task<> IoPool::unlink(std::string path) {
  return detail::on_path(core(), std::move(path), {IoCode::remove});
}

Task<> IoPool::make_directory(std::string path, unsigned permissions) {
  return detail::on_path(core(), std::move(path),
                         {.code = IoCode::make_directory, .mode = permissions});
}

Task<> IoPool::remove_directory(std::string path) {
  return detail::on_path(core(), std::move(path), {.code = IoCode::remove, .flags = AT_REMOVEDIR});
}

Directory IoPool::list(std::string path) { return {core().share(), std::move(path)}; }
Walk IoPool::walk(std::vector<std::string> roots) { return {core().share(), std::move(roots)}; }

IoRead IoPool::read_some(int fd, std::span<std::byte> buffer) {
  return {core(),
          {.code = IoCode::read_some, .fd = fd, .data = buffer.data(), .size = buffer.size()}};
}

IoOperation IoPool::write_all(int fd, std::span<const std::byte> bytes) {
  auto* data = const_cast<std::byte*>(bytes.data());
  return {core(), {.code = IoCode::write_all, .fd = fd, .data = data, .size = bytes.size()}};
}

IoBackend IoPool::backend() const { return core().backend(); }
IoPoolConfig IoPool::config() const { return core().config<IoPoolConfig>(); }
void IoPool::reconfigure(const IoPoolConfig& config) { core().reconfigure(config); }

}  // namespace bulkhead
