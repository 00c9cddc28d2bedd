#pragma once

#include <coroutine>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "bulkhead/address.hpp"
#include "bulkhead/detail/io_operation.hpp"
#include "bulkhead/io_error.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

struct SocketOptions {
  bool no_delay = true;                     ///< TCP_NODELAY
  Duration keep_alive = Duration::never();  ///< TCP probes a peer that is silent for this long.
  std::size_t send_buffer = 0;              ///< 0: the kernel tunes it.
  std::size_t receive_buffer = 0;
  /// true: a small step that cannot block is first tried on the caller's thread. That spares it two
  /// hand-offs, and puts the kernel's network code on the workers.
  bool try_inline = false;
};

struct ListenOptions {
  int backlog = 65535;  ///< The kernel cuts it to net.core.somaxconn.
  bool reuse_port = false;
  bool ipv6_only = false;  ///< Otherwise "[::]" takes IPv4 connections too.
  SocketOptions accepted{};
};

namespace detail {

/// Owns a share of a socket. A user's ThreadSanitizer could not follow a std::shared_ptr's count
/// through the library.
class SharedSocket {
 public:
  SharedSocket() = default;
  SharedSocket(IoCore& pool, const SocketOptions& options);
  SharedSocket(const SharedSocket& other) noexcept;
  SharedSocket(SharedSocket&& other) noexcept : core_(std::exchange(other.core_, nullptr)) {}
  SharedSocket& operator=(SharedSocket other) noexcept {
    std::swap(core_, other.core_);
    return *this;
  }
  ~SharedSocket();

  explicit operator bool() const noexcept { return core_ != nullptr; }
  SocketCore& operator*() const noexcept { return *core_; }
  SocketCore* operator->() const noexcept { return core_; }

 private:
  SocketCore* core_ = nullptr;
};

/// An operation that keeps its socket's descriptor open, whoever closes the socket meanwhile.
class [[nodiscard]] SocketOperation : public IoOperation {
 public:
  SocketOperation(SharedSocket core, const IoRequest& request) noexcept;
  SocketOperation(SocketOperation&&) noexcept = default;
  ~SocketOperation() { end_use(); }

  bool await_suspend(std::coroutine_handle<> caller);
  void await_resume() {
    end_use();
    IoOperation::await_resume();
  }

 private:
  void end_use() noexcept;

  SharedSocket core_;
  bool is_using_ = false;
};

class [[nodiscard]] SocketReceive : public SocketOperation {
 public:
  using SocketOperation::SocketOperation;
  std::size_t await_resume();
};

}  // namespace detail

/// What a `Socket` and a `Listener` can both do. Any thread may call the const members, at once.
class SocketBase {
 public:
  /// Pending and later operations throw `Cancelled`. The descriptor is closed as soon as the
  /// pending ones have ended, so none of them can meet another file under its number.
  void close() const noexcept;

  /// False once closed.
  explicit operator bool() const noexcept { return fd() >= 0; }
  /// -1 if not open.
  int fd() const noexcept;
  Address local_address() const;

  /// setsockopt and getsockopt, for what the options do not cover.
  void set_option(int level, int name, int value) const;
  int option(int level, int name) const;

 protected:
  SocketBase() = default;
  explicit SocketBase(detail::SharedSocket core) noexcept : core_(std::move(core)) {}
  SocketBase(SocketBase&&) noexcept = default;
  SocketBase& operator=(SocketBase&& other) noexcept {
    const SocketBase old(std::exchange(core_, std::move(other.core_)));
    return *this;
  }
  ~SocketBase() { close(); }

  const detail::SharedSocket& core() const;

 private:
  detail::SharedSocket core_;
};

/// A connection, from `IoPool::connect` or `Listener::accept`. Dropping it closes it. It may
/// outlive its runtime; its operations then throw `Rejected`.
class Socket : public SocketBase {
 public:
  enum class Direction : unsigned char { receive, send, both };

  Socket() = default;
  explicit Socket(detail::SharedSocket core) noexcept : SocketBase(std::move(core)) {}

  /// Waits for at least one byte and gives the number received; 0 once the peer has sent its last.
  detail::SocketReceive receive(std::span<std::byte> buffer) const;
  /// Fills the buffer, unless the peer's bytes end first. An error has `bytes_done()`.
  Task<std::size_t> receive_all(std::span<std::byte> buffer) const;

  /// Sends all of the bytes, or throws an error that has `bytes_done()`. Raises no SIGPIPE.
  detail::SocketOperation send_all(std::span<const std::byte> bytes) const;
  detail::SocketOperation send_all(std::string_view text) const {
    return send_all(std::as_bytes(std::span(text)));
  }
  /// As `send_all` of the parts joined, without copying them.
  Task<> send_vectored(std::vector<std::span<const std::byte>> parts) const;

  /// Does nothing if the connection has ended already.
  void shutdown(Direction direction = Direction::send) const;

  Address peer_address() const;
};

/// From `IoPool::listen`. Dropping it closes it.
class Listener : public SocketBase {
 public:
  Listener() = default;
  explicit Listener(detail::SharedSocket core) noexcept : SocketBase(std::move(core)) {}

  /// While the process has no descriptor to spare, it logs that and waits for one.
  Task<Socket> accept() const;
};

}  // namespace bulkhead
