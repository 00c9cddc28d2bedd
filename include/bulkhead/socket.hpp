#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "bulkhead/address.hpp"
#include "bulkhead/detail/base/borrowed.hpp"
#include "bulkhead/detail/io/io_operation.hpp"
#include "bulkhead/detail/io/parts.hpp"
#include "bulkhead/duration.hpp"
#include "bulkhead/file.hpp"
#include "bulkhead/io_error.hpp"
#include "bulkhead/ready.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// Of one connection.
struct SocketOptions {
  bool no_delay = true;                     ///< TCP_NODELAY
  Duration keep_alive = Duration::never();  ///< TCP probes a peer that is silent for this long.
  std::size_t send_buffer = 0;              ///< 0: the kernel tunes it.
  std::size_t receive_buffer = 0;
  /// true: a small call that cannot block is first tried on the caller's thread. That spares it two
  /// hand-offs, and puts the kernel's network code on the workers.
  bool try_inline = false;
};

/// Of a listener. `accepted` is for the connections that it gives.
struct ListenOptions {
  int backlog = 65535;  ///< The kernel cuts it to net.core.somaxconn.
  bool reuse_port = false;
  bool ipv6_only = false;  ///< Otherwise "[::]" takes IPv4 connections too.
  SocketOptions accepted{};
};

/// What every kind of socket can do. Any thread may call the const members, at once.
///
/// An operation starts when a `Task` awaits it, and throws as those of `IoPool` do. On an empty
/// socket, every member but `close`, `fd` and the test for being open throws `UsageError`.
class SocketBase {
 public:
  /// Pending and later operations throw `Cancelled`. The descriptor is closed as soon as the
  /// pending ones have ended, so none of them can meet another file under its number.
  void close() const noexcept;

  /// As `close`, but the socket stays open, as a descriptor that the caller owns. That is
  /// non-blocking and close-on-exec. Throws `IoError` if it is closed, or no descriptor is free.
  [[nodiscard]] int release() const;

  /// As `IoPool::wait`, for a call of your own on `fd()`. `close` ends it.
  detail::IoWait wait(Ready awaited) const;

  /// False once closed.
  explicit operator bool() const noexcept { return fd() >= 0; }
  /// -1 if not open.
  int fd() const noexcept;
  /// The address that it is bound to. Throws `IoError` once closed.
  Address local_address() const;

  /// setsockopt and getsockopt, for what the options do not cover. They throw `IoError`.
  void set_option(int level, int name, int value) const;
  int option(int level, int name) const;

 protected:
  SocketBase() = default;
  explicit SocketBase(detail::Owned<detail::SocketCore> core) noexcept : core_(std::move(core)) {}
  SocketBase(SocketBase&&) noexcept = default;
  SocketBase& operator=(SocketBase&&) noexcept = default;
  ~SocketBase() = default;

  detail::SocketCore& core() const;

 private:
  detail::Owned<detail::SocketCore> core_;
};

/// A connection, from `IoPool::connect` or `Listener::accept`. Dropping it closes it. It may
/// outlive its runtime; its operations then throw `Rejected`.
class Socket : public SocketBase {
 public:
  /// Which half of a connection `shutdown` ends.
  enum class Direction : unsigned char { receive, send, both };

  /// An empty one.
  Socket() = default;
  /// For the library's own use.
  explicit Socket(detail::Owned<detail::SocketCore> core) noexcept : SocketBase(std::move(core)) {}

  /// Waits for at least one byte and gives the number received; 0 once the peer has sent its last.
  /// An empty buffer is a `UsageError`.
  detail::IoRead receive(detail::BorrowedBuffer buffer BULKHEAD_BORROWED) const;
  /// Fills the buffer, unless the peer's bytes end first. An error has `bytes_done()`.
  Task<std::size_t> receive_all(detail::BorrowedBuffer buffer BULKHEAD_BORROWED) const;

  /// Sends all of the bytes, or throws an error that has `bytes_done()`. Raises no SIGPIPE.
  detail::IoOperation send_all(detail::BorrowedBytes bytes BULKHEAD_BORROWED) const;
  detail::IoOperation send_all(detail::BorrowedText text BULKHEAD_BORROWED) const {
    return send_all(detail::bytes_of(text));
  }
  /// As `send_all` of the parts joined, without copying them. They are a braced list or a container
  /// of bytes or text.
  Task<> send_vectored(const detail::Parts& parts) const;
  /// Sends `size` bytes of the file from `offset`, without copying them through the program. Gives
  /// the number sent, which is short only at the end of the file. An error has `bytes_done()`.
  Task<std::size_t> send_file(const File& file, std::uint64_t offset, std::size_t size) const;

  /// Ends one half of the connection, or both, at once. Does nothing if it has ended already.
  void shutdown(Direction direction = Direction::send) const;

  /// The other end, as it was when the connection was made.
  Address peer_address() const;
};

/// From `IoPool::listen`. Dropping it closes it.
class Listener : public SocketBase {
 public:
  /// An empty one.
  Listener() = default;
  /// For the library's own use.
  explicit Listener(detail::Owned<detail::SocketCore> core) noexcept
      : SocketBase(std::move(core)) {}

  /// Waits for the next connection. While the process has no descriptor to spare, it logs that and
  /// waits for one.
  Task<Socket> accept() const;
};

}  // namespace bulkhead
