// The system calls of operations on sockets, and what their results mean. Every socket is
// non-blocking, so only a call that looks a path up or reads a file can hold its thread.

#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>

#include "io/calls.hpp"
#include "io/socket_core.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

// What a worker may copy in place: some microseconds' worth.
constexpr std::size_t longest_inline_transfer = std::size_t{64} << 10;

/// Removes the file of a Unix socket whose process has gone. False if the path is anything else.
bool remove_abandoned(SocketCore& socket) noexcept {
  const char* path = reinterpret_cast<const char*>(&socket.name) + offsetof(sockaddr_un, sun_path);
  struct stat found{};
  if (lstat(path, &found) != 0 || !S_ISSOCK(found.st_mode)) return false;
  // A live listener turns a datagram socket away with another error, and never hears of it.
  const long probe = system_call(SYS_socket, AF_UNIX, SOCK_DGRAM | socket_flags, 0);
  if (probe < 0) return false;
  const long answer = system_call(SYS_connect, probe, &socket.name, socket.name_size);
  system_call(SYS_close, probe);
  return answer == -ECONNREFUSED && unlink(path) == 0;
}

long bind_and_listen(OperationCore& op) noexcept {
  SocketCore& socket = socket_of(op);
  const auto bind = [&] { return system_call(SYS_bind, op.fd, &socket.name, socket.name_size); };
  long result = bind();
  if (result == -EADDRINUSE && op.needs_helper && remove_abandoned(socket)) result = bind();
  return result < 0 || op.flags < 0 ? result : system_call(SYS_listen, op.fd, op.flags);
}

bool names_a_file(const void* name) noexcept {
  const auto& local = *static_cast<const sockaddr_un*>(name);
  return local.sun_family == AF_UNIX && local.sun_path[0] != '\0';
}

Message& datagram_of(const OperationCore& op) noexcept { return *static_cast<Message*>(op.data); }

long receive_datagram(int fd, Message& message) noexcept {
  message.sender_size = sizeof message.sender;
  const long size = system_call(SYS_recvfrom, fd, message.bytes.data(), message.bytes.size(),
                                MSG_TRUNC, &message.sender, &message.sender_size);
  if (size < 0) return size;
  message.whole_size = static_cast<std::size_t>(size);
  return std::min(size, std::ssize(message.bytes));
}

long send_from_file(const OperationCore& op) noexcept {
  auto offset = static_cast<off_t>(op.offset + op.done);
  return system_call(SYS_sendfile, op.fd, op.flags, &offset,
                     std::min(op.size - op.done, longest_transfer));
}

/// Whether the same call is to be made again once the socket is ready.
bool is_passing(const OperationCore& op, int error) noexcept {
  if (error == EINTR || error == ECANCELED) return true;
  // A Unix listener whose queue is full says EAGAIN, and no readiness follows.
  if (op.code == IoCode::connect) return error == EINPROGRESS || error == EALREADY;
  // Nor does any when the Unix socket that a datagram is for has room again.
  if (op.code == IoCode::send_datagram && socket_of(op).name.ss_family == AF_UNIX) return false;
  // accept(2) passes on the errors of a connection that died in the queue.
  constexpr std::array of_the_peer{ECONNABORTED, EPROTO,       ENETDOWN,    ENETUNREACH, EHOSTDOWN,
                                   ENONET,       EHOSTUNREACH, ENOPROTOOPT, EOPNOTSUPP};
  return error == EAGAIN || (op.code == IoCode::accept && std::ranges::count(of_the_peer, error));
}

}  // namespace

void choose_first_call_on_socket(OperationCore& op) noexcept {
  const SocketCore& socket = socket_of(op);
  const bool uses_own_name = op.code == IoCode::listen || op.code == IoCode::connect;
  op.needs_helper =
      op.code == IoCode::send_file || (uses_own_name && names_a_file(&socket.name)) ||
      (op.code == IoCode::send_datagram && names_a_file(datagram_of(op).peer->native()));
  if (op.code == IoCode::receive && socket.was_drained.load(relaxed)) {
    op.approach = OperationCore::Approach::once_ready;
  }
}

long call_on_socket(OperationCore& op) noexcept {
  switch (op.code) {
    case IoCode::listen:
      return bind_and_listen(op);
    case IoCode::accept: {
      // Far cheaper than an accept that misses, which first makes a socket and then destroys it.
      if (!op.has_turn && !is_ready(op)) return -EAGAIN;
      auto& fresh = *static_cast<SocketCore*>(op.data);
      return system_call(SYS_accept4, op.fd, &fresh.name, &fresh.name_size, socket_flags);
    }
    case IoCode::connect:  // Asked again, it says how the first call has ended.
      return system_call(SYS_connect, op.fd, &socket_of(op).name, socket_of(op).name_size);
    case IoCode::send_vectored:
      return system_call(SYS_sendmsg, op.fd, &gather_of(op).next(), MSG_NOSIGNAL);
    case IoCode::send_file:
      return send_from_file(op);
    case IoCode::receive_datagram:
      return receive_datagram(op.fd, datagram_of(op));
    case IoCode::send_datagram: {
      const Message& message = datagram_of(op);
      return system_call(SYS_sendto, op.fd, message.bytes.data(), message.bytes.size(),
                         MSG_NOSIGNAL, message.peer->native(), message.peer->native_size());
    }
    default: {
      const Transfer next(op);
      return system_call(is_output(op) ? SYS_sendto : SYS_recvfrom, op.fd, next.data,
                         std::size_t{next.size}, is_output(op) ? MSG_NOSIGNAL : 0, 0L, 0L);
    }
  }
}

Next absorb_on_socket(OperationCore& op, int result) noexcept {
  if (result < 0) {
    if (!is_passing(op, -result)) {
      op.error = -result;
      return Next::end;
    }
    // The ring was to wait and did not.
    if (op.stage == OperationCore::Stage::parked) op.shuns_ring = true;
    op.approach = OperationCore::Approach::once_ready;
    return Next::readiness;
  }
  const auto bytes = static_cast<std::size_t>(result);
  switch (op.code) {
    case IoCode::accept:
      static_cast<SocketCore*>(op.data)->fd = result;
      return Next::end;
    case IoCode::receive:
      op.done += bytes;
      if (bytes != 0 && op.done != op.size && op.flags == MSG_WAITALL) return Next::readiness;
      socket_of(op).was_drained.store(op.done < op.size, relaxed);
      return Next::end;
    case IoCode::send_vectored:
      gather_of(op).advance(bytes);
      [[fallthrough]];
    case IoCode::send:
      op.done += bytes;
      return op.done == op.size ? Next::end : Next::readiness;
    case IoCode::send_file:
      op.done += bytes;
      return bytes == 0 || op.done == op.size ? Next::end : Next::readiness;
    case IoCode::receive_datagram:
    case IoCode::send_datagram:
      op.done = bytes;
      return Next::end;
    default:
      return Next::end;
  }
}

bool try_inline(OperationCore& op) noexcept {
  if (!is_on_socket(op) || !socket_of(op).options.try_inline || op.needs_helper) return false;
  return op.approach == OperationCore::Approach::without_waiting &&
         op.size <= longest_inline_transfer && absorb(op, perform(op)) == Next::end;
}

}  // namespace bulkhead::detail
