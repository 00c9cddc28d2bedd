#pragma once

#include <sys/socket.h>

#include <memory>
#include <span>

#include "bulkhead/socket.hpp"

namespace bulkhead::detail {

/// The inside of a `Socket` or a `Listener`.
///
/// Invariant: `fd` reaches the kernel only during a use, and is closed when the last use ends.
/// Being open is itself a use, and none begins after `close`. An operation that waits is enlisted
/// before it looks at the mark, and `close` sets the mark before it looks at the list, so one of
/// the two sees the other.
class SocketCore {
 public:
  SocketCore(std::shared_ptr<IoCore> owner, const SocketOptions& options) noexcept
      : pool(std::move(owner)), options(options) {}
  SocketCore(const SocketCore&) = delete;
  SocketCore& operator=(const SocketCore&) = delete;
  ~SocketCore() { close(); }

  bool begin_use() noexcept;
  void end_use() noexcept;
  void close() noexcept;
  bool is_closed() const noexcept { return (state_.load(relaxed) & closed) != 0; }

  // For reactors. After `delist`, `close` is not posting a stop for `op`, and will not.
  void enlist(IoOperation& op) noexcept;
  void delist(IoOperation& op) noexcept;

  Address address() const { return {reinterpret_cast<const sockaddr*>(&name), name_size}; }

  const std::shared_ptr<IoCore> pool;
  const SocketOptions options;
  // These three are set before the socket is given to its user.
  int fd = -1;
  sockaddr_storage name{};  ///< A listener's own, and a connection's peer's.
  socklen_t name_size = sizeof name;
  /// The last receive emptied the kernel's buffer, so a try before waiting would be in vain.
  std::atomic<bool> was_drained{false};
  /// Until when a listener logs no further shortage.
  std::atomic<TimePoint> quiet_until{TimePoint::min()};
  RefCount owners;

 private:
  static constexpr unsigned closed = 1;
  static constexpr unsigned one_use = 2;

  std::atomic<unsigned> state_{one_use};
  Lock lock_;
  List<IoOperation, &IoOperation::in_socket> waiting_;
};

/// What is left of a vectored send.
struct Gather {
  explicit Gather(std::span<iovec> parts) noexcept : rest(parts) { advance(0); }
  void advance(std::size_t bytes) noexcept;

  std::span<iovec> rest;
  msghdr message{};
};

inline constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

}  // namespace bulkhead::detail
