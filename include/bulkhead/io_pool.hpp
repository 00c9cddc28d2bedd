#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bulkhead/aligned_buffer.hpp"
#include "bulkhead/datagram_socket.hpp"
#include "bulkhead/directory.hpp"
#include "bulkhead/file.hpp"
#include "bulkhead/pool.hpp"
#include "bulkhead/process.hpp"
#include "bulkhead/socket.hpp"

namespace bulkhead {

/// Threads that each own an io_uring, and do IO for coroutines of any pool. Any thread may call its
/// members.
///
/// An operation starts when a `Task` awaits it, and ends only once the kernel has let go of its
/// buffer. It throws `IoError` if it fails, `TimedOut` or `Cancelled` if a stop comes before its
/// end, `Rejected` after a shutdown, and `UsageError` in a forked child.
class IoPool final : public PoolBase {
 public:
  /// For the library's own use: get one from `Runtime::io`.
  explicit IoPool(std::shared_ptr<detail::ManagedPool> pool) noexcept : PoolBase(std::move(pool)) {}

  /// Opens a file, without waiting for the other end of a FIFO. Throws `UsageError` if the options
  /// neither read nor write.
  Task<File> open(std::string path, OpenOptions options = {});
  /// Opens a file and fills the buffer from its start. A small file whose data is cached takes one
  /// trip to the IO thread, where an open, a read and a close take three.
  Task<FileHead> read_head(std::string path, detail::BorrowedBuffer buffer BULKHEAD_BORROWED);
  /// Examines what a path stands for, following symlinks.
  Task<FileStatus> stat(std::string path);
  /// As `stat`, but of a symlink itself.
  Task<FileStatus> lstat(std::string path);
  /// Replaces a file that is at `to`.
  Task<> rename(std::string from, std::string to);
  /// Removes a name that is not a directory's.
  Task<> unlink(std::string path);
  /// Makes one directory, whose parent must exist. The umask is taken from `permissions`.
  Task<> make_directory(std::string path, unsigned permissions = 0777);
  /// Removes an empty directory.
  Task<> remove_directory(std::string path);

  /// The entries of a directory. It is not opened until the first is asked for.
  Directory list(std::string path);
  /// The roots and all that lies under them. Nothing is examined until an entry is asked for.
  Walk walk(std::vector<std::string> roots);

  /// Port 0 lets the kernel choose: see `local_address`. A Unix socket's file is replaced if
  /// nothing listens there any more. An empty address is a `UsageError`.
  Task<Listener> listen(Address address, ListenOptions options = {});
  /// Gives the socket once it is connected. An empty address is a `UsageError`.
  Task<Socket> connect(Address address, SocketOptions options = {});
  /// Tries each in turn, with an equal share of the time that is left. Throws the first failure. An
  /// empty list is a `UsageError`.
  Task<Socket> connect(std::vector<Address> addresses, SocketOptions options = {});

  /// A socket for datagrams. Port 0 lets the kernel choose. An empty address is a `UsageError`.
  Task<DatagramSocket> bind(Address address, DatagramOptions options = {});

  // Each of these takes over a socket that was made elsewhere, and makes it non-blocking and
  // close-on-exec. They throw `IoError` if it is no socket and `UsageError` if it is of another
  // kind, and then leave it to the caller.

  /// A connection.
  Socket adopt(int fd, const SocketOptions& options = {});
  /// One that listens already.
  Listener adopt_listener(int fd, const SocketOptions& accepted = {});
  /// One for datagrams. It is bound already, so `reuse_port` and `ipv6_only` are not read.
  DatagramSocket adopt_datagram(int fd, const DatagramOptions& options = {});

  /// Starts a program, with no shell. The first word is looked for in this process's `PATH` unless
  /// it has a slash. Throws `IoError` if it cannot start, and `UsageError` if there is no word.
  Task<Process> spawn(std::vector<std::string> command, ProcessOptions options = {});

  // On any descriptor, blocking or not, at its own position. It must stay open until they end,
  // unless it is that of one of this pool's files, whose `close` waits for them.

  /// Waits until the descriptor is ready for some of `awaited`, and gives that part. An error or a
  /// hang-up makes it ready for all, as a regular file always is. `Ready::none` is a `UsageError`.
  detail::IoWait wait(int fd, Ready awaited);
  /// Waits for at least one byte and gives the number read; 0 at the end. An empty buffer is a
  /// `UsageError`.
  detail::IoRead read_some(int fd, detail::BorrowedBuffer buffer BULKHEAD_BORROWED);
  /// Writes all of the bytes, or throws an error that has `bytes_done()`. Raises no SIGPIPE.
  detail::IoOperation write_all(int fd, detail::BorrowedBytes bytes BULKHEAD_BORROWED);
  detail::IoOperation write_all(int fd, detail::BorrowedText text BULKHEAD_BORROWED) {
    return write_all(fd, detail::bytes_of(text));
  }

  /// `io_uring` if every thread has a ring, else `fallback`.
  IoBackend backend() const;
  /// The settings in force, with the number of threads that the plan chose in place of 0.
  IoPoolConfig config() const;
  /// Applies all of `config`, or throws and applies none. Operations under way carry on. `name`,
  /// `nice` and `stack_size` are fixed. Throws `UsageError` for a bad setting or after a shutdown,
  /// and `std::system_error` if a thread or a ring cannot be had.
  void reconfigure(const IoPoolConfig& config);

 private:
  friend struct detail::Access;

  detail::IoCore& core() const noexcept;
};

}  // namespace bulkhead
