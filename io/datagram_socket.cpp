#include "bulkhead/datagram_socket.hpp"

#include "bulkhead/io_pool.hpp"
#include "io/io_core.hpp"
#include "io/pauses.hpp"
#include "io/socket_setup.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {
namespace detail {
namespace {

SocketOptions common_options(const DatagramOptions& options) noexcept {
  return {.send_buffer = options.send_buffer,
          .receive_buffer = options.receive_buffer,
          .try_inline = options.try_inline};
}

Task<DatagramSocket> bind_to(IoCore& pool, Address address, DatagramOptions options) {
  auto socket = make_socket(pool, address, SOCK_DGRAM, common_options(options));
  co_await bind_socket(*socket, options.reuse_port, options.ipv6_only, -1);
  co_return DatagramSocket(std::move(socket));
}

Task<> send_message(Ref<SocketCore> socket, std::span<std::byte> bytes, Address peer) {
  Message message{bytes, &peer};
  for (Pauses pauses;;) {
    try {
      co_return co_await operation_on(*socket, {.code = IoCode::send_datagram, .data = &message});
    } catch (const IoError& error) {
      if (error.code().value() != EAGAIN) throw;  // Only a Unix socket that is full gives that.
    }
    co_await pauses.next();
  }
}

Task<Datagram> receive_message(Ref<SocketCore> socket, std::span<std::byte> buffer) {
  Message message{buffer};
  co_await operation_on(*socket, {.code = IoCode::receive_datagram, .data = &message});
  const Address from(reinterpret_cast<const sockaddr*>(&message.sender), message.sender_size);
  if (message.whole_size > buffer.size()) {
    throw IoError(EMSGSIZE,
                  "receive " + std::to_string(message.whole_size) + " bytes from " +
                      in_quotes(from.to_string()) + " into a buffer of " +
                      std::to_string(buffer.size()),
                  buffer.size());
  }
  co_return Datagram{message.whole_size, from};
}

}  // namespace
}  // namespace detail

Task<> DatagramSocket::send_to(detail::BorrowedBytes bytes, const Address& peer) const {
  if (peer.family() == Address::Family::none)
    throw UsageError("send_to was given an empty Address");
  const std::span only_read(const_cast<std::byte*>(bytes.view.data()), bytes.view.size());
  return detail::as_operation(detail::send_message(detail::share(core()), only_read, peer));
}

Task<Datagram> DatagramSocket::receive_from(detail::BorrowedBuffer buffer) const {
  return detail::as_operation(detail::receive_message(detail::share(core()), buffer.view));
}

Task<DatagramSocket> IoPool::bind(Address address, DatagramOptions options) {
  return detail::as_operation(detail::bind_to(core(), address, options));
}

DatagramSocket IoPool::adopt_datagram(int fd, const DatagramOptions& options) {
  return DatagramSocket(detail::adopt_socket(core(), fd, detail::SocketKind::datagram,
                                             detail::common_options(options)));
}

}  // namespace bulkhead
