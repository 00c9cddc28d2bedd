// The system calls of operations on sockets, and what their results mean. Every socket is
// non-blocking, so only a call that looks a path up can hold its thread.

#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <climits>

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
  return result < 0 ? result : system_call(SYS_listen, op.fd, op.flags);
}

bool names_a_file(const SocketCore& socket) noexcept {
  return socket.name.ss_family == AF_UNIX &&
         reinterpret_cast<const char*>(&socket.name)[sizeof(sa_family_t)] != '\0';
}

/// Whether the same call is to be made again once the socket is ready.
bool is_passing(const OperationCore& op, int error) noexcept {
  if (error == EINTR || error == ECANCELED) return true;
  // A Unix listener whose queue is full says EAGAIN, and no readiness follows.
  if (op.code == IoCode::connect) return error == EINPROGRESS || error == EALREADY;
  // accept(2) passes on the errors of a connection that died in the queue.
  constexpr std::array of_the_peer{ECONNABORTED, EPROTO,       ENETDOWN,    ENETUNREACH, EHOSTDOWN,
                                   ENONET,       EHOSTUNREACH, ENOPROTOOPT, EOPNOTSUPP};
  return error == EAGAIN || (op.code == IoCode::accept && std::ranges::count(of_the_peer, error));
}

}  // namespace

void Gather::advance(std::size_t bytes) noexcept {
  for (; !rest.empty() && rest.front().iov_len <= bytes; rest = rest.subspan(1)) {
    bytes -= rest.front().iov_len;
  }
  if (!rest.empty()) {
    iovec& part = rest.front();
    part = {static_cast<std::byte*>(part.iov_base) + bytes, part.iov_len - bytes};
  }
  message.msg_iov = rest.data();
  message.msg_iovlen = std::min<std::size_t>(rest.size(), IOV_MAX);
}

void choose_first_call_on_socket(OperationCore& op) noexcept {
  const SocketCore& socket = socket_of(op);
  op.needs_helper =
      (op.code == IoCode::listen || op.code == IoCode::connect) && names_a_file(socket);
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
      return system_call(SYS_sendmsg, op.fd, &static_cast<Gather*>(op.data)->message, MSG_NOSIGNAL);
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
      static_cast<Gather*>(op.data)->advance(bytes);
      [[fallthrough]];
    case IoCode::send:
      op.done += bytes;
      return op.done == op.size ? Next::end : Next::readiness;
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
