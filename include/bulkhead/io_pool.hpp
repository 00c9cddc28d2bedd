#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bulkhead/aligned_buffer.hpp"
#include "bulkhead/directory.hpp"
#include "bulkhead/file.hpp"
#include "bulkhead/pool.hpp"
#include "bulkhead/socket.hpp"

namespace bulkhead {

/// Threads that each own an io_uring, and do IO for coroutines of any pool.
///
/// An operation starts when it is awaited, and ends only once the kernel has let go of its buffer.
/// It throws `IoError` if it fails, `TimedOut` or `Cancelled` if a stop comes before its end, and
/// `Rejected` after a shutdown.
class IoPool final : public PoolBase {
 public:
  explicit IoPool(std::shared_ptr<detail::ManagedPool> pool) noexcept : PoolBase(std::move(pool)) {}

  /// Never waits for the other end of a FIFO.
  Task<File> open(std::string path, OpenOptions options = {});
  Task<FileStatus> stat(std::string path);
  /// As `stat`, but of a symlink itself.
  Task<FileStatus> lstat(std::string path);
  Task<> rename(std::string from, std::string to);
  Task<> unlink(std::string path);
  Task<> make_directory(std::string path, unsigned permissions = 0777);
  Task<> remove_directory(std::string path);

  Directory list(std::string path);
  Walk walk(std::vector<std::string> roots);

  /// Port 0 lets the kernel choose: see `local_address`. A Unix socket's file is replaced if
  /// nothing listens there any more.
  Task<Listener> listen(Address address, ListenOptions options = {});
  Task<Socket> connect(Address address, SocketOptions options = {});
  /// Tries each in turn, with an equal share of the time that is left. Throws the first failure.
  Task<Socket> connect(std::vector<Address> addresses, SocketOptions options = {});

  // On any descriptor, blocking or not, at its own position. It must stay open until they end,
  // unless it is that of one of this pool's files, whose `close` waits for them.

  /// Waits for at least one byte and gives the number read; 0 at the end. An empty buffer is a
  /// `UsageError`.
  detail::IoRead read_some(int fd, detail::BorrowedBuffer buffer BULKHEAD_BORROWED);
  /// Writes all of the bytes, or throws an error that has `bytes_done()`. Raises no SIGPIPE.
  detail::IoOperation write_all(int fd, detail::BorrowedBytes bytes BULKHEAD_BORROWED);
  detail::IoOperation write_all(int fd, detail::BorrowedText text BULKHEAD_BORROWED) {
    return write_all(fd, std::as_bytes(std::span(text.view)));
  }

  /// `io_uring` if every thread has a ring, else `fallback`.
  IoBackend backend() const;
  IoPoolConfig config() const;
  /// Applies all of `config`, or throws and applies none. Operations under way carry on. `name`,
  /// `nice` and `stack_size` are fixed.
  void reconfigure(const IoPoolConfig& config);

 private:
  detail::IoCore& core() const noexcept;
};

}  // namespace bulkhead
