#pragma once

#include <cstddef>
#include <utility>

#include "bulkhead/socket.hpp"

namespace bulkhead {

/// Of a `DatagramSocket`. They mean what they do for a listener and a connection.
struct DatagramOptions {
  bool reuse_port = false;
  bool ipv6_only = false;
  std::size_t send_buffer = 0;
  std::size_t receive_buffer = 0;
  bool try_inline = false;
};

/// What `receive_from` has put at the front of its buffer.
struct Datagram {
  std::size_t size = 0;
  Address from;
};

/// A UDP or Unix datagram socket, from `IoPool::bind`. Dropping it closes it. Any number of sends
/// and receives may be under way at once.
class DatagramSocket : public SocketBase {
 public:
  /// An empty one.
  DatagramSocket() = default;
  /// For the library's own use.
  explicit DatagramSocket(detail::Owned<detail::SocketCore> core) noexcept
      : SocketBase(std::move(core)) {}

  /// Sends one datagram, which may be empty. One that is too long is an `IoError` with `EMSGSIZE`.
  Task<> send_to(detail::BorrowedBytes bytes BULKHEAD_BORROWED, const Address& peer) const;
  Task<> send_to(detail::BorrowedText text BULKHEAD_BORROWED, const Address& peer) const {
    return send_to(detail::bytes_of(text), peer);
  }

  /// Waits for one datagram. If it is longer than the buffer, the kernel drops the rest, and this
  /// throws `IoError` with `EMSGSIZE`. None from UDP is longer than 65,535 bytes.
  Task<Datagram> receive_from(detail::BorrowedBuffer buffer BULKHEAD_BORROWED) const;
};

}  // namespace bulkhead
