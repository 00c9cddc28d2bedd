#include "io/socket_setup.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "io/io_core.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

/// The kernel cuts a buffer to the system's limit and reports success, so the log says it, once.
void size_buffer(SocketCore& socket, bool sends) {
  const std::size_t wanted = sends ? socket.options.send_buffer : socket.options.receive_buffer;
  if (wanted == 0) return;
  const int name = sends ? SO_SNDBUF : SO_RCVBUF;
  set_socket_option(socket, SOL_SOCKET, name,
                    static_cast<int>(std::min<std::size_t>(wanted, INT_MAX)));
  std::atomic<bool>& has_logged = socket.pool->has_logged_cut[sends];
  if (has_logged.load(relaxed)) return;
  // It doubles the size, for its own records.
  const auto given = static_cast<std::size_t>(socket_option(socket, SOL_SOCKET, name) / 2);
  if (given >= wanted || has_logged.exchange(true, relaxed)) return;
  socket.pool->services().reporter.log(
      std::string(sends ? "send_buffer" : "receive_buffer") + " is " + std::to_string(wanted) +
      " bytes, but the kernel gives " + std::to_string(given) + ": raise net.core." +
      (sends ? "wmem_max" : "rmem_max") + ", or set 0 to let it tune");
}

void apply_options(SocketCore& socket, bool is_tcp) {
  size_buffers(socket);
  if (!is_tcp) return;
  if (socket.options.no_delay) set_socket_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (socket.options.keep_alive == Duration::never()) return;
  using std::chrono::seconds;
  const Duration longest = seconds(32767);  // The kernel's limit.
  const Duration idle = std::clamp<Duration>(socket.options.keep_alive, seconds(1), longest);
  const auto whole = static_cast<int>(std::chrono::ceil<seconds>(idle.chrono()).count());
  set_socket_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_socket_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, whole);
  set_socket_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, (whole + 2) / 3);
  set_socket_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
}

/// `call` is SYS_getsockname or SYS_getpeername. The name is left empty if there is none.
void read_name(SocketCore& socket, long call) noexcept {
  socket.name_size = sizeof socket.name;
  if (call_on(socket, call, &socket.name, &socket.name_size) < 0) socket.name_size = 0;
}

void require_kind(int fd, SocketKind wanted) {
  const std::string action = "adopt descriptor " + std::to_string(fd);
  const auto option = [&](int name) {
    int value = 0;
    socklen_t size = sizeof value;
    const long result = system_call(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &size);
    if (result < 0) throw IoError(static_cast<int>(-result), action);
    return value;
  };
  const int type = option(SO_TYPE);
  if (type != SOCK_STREAM && type != SOCK_DGRAM) throw IoError(ESOCKTNOSUPPORT, action);
  const SocketKind found = type == SOCK_DGRAM           ? SocketKind::datagram
                           : option(SO_ACCEPTCONN) != 0 ? SocketKind::listener
                                                        : SocketKind::connection;
  if (found == wanted) return;
  throw UsageError(action + ": " +
                   std::string(spelling(found, {"it is not listening, so call adopt",
                                                "it is listening, so call adopt_listener",
                                                "it is for datagrams, so call adopt_datagram"})));
}

}  // namespace

void throw_socket_error(long result, const char* call, const SocketCore& socket) {
  throw IoError(static_cast<int>(-result),
                std::string(call) + ' ' + in_quotes(socket.address().to_string()));
}

void set_socket_option(SocketCore& socket, int level, int name, int value) {
  const long result = call_on(socket, SYS_setsockopt, level, name, &value, sizeof value);
  if (result < 0) throw_socket_error(result, "set an option of", socket);
}

int socket_option(SocketCore& socket, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  const long result = call_on(socket, SYS_getsockopt, level, name, &value, &size);
  if (result < 0) throw_socket_error(result, "get an option of", socket);
  return value;
}

void size_buffers(SocketCore& socket) {
  size_buffer(socket, true);
  size_buffer(socket, false);
}

Owned<SocketCore> make_socket(IoCore& pool, const Address& address, int type,
                              const SocketOptions& options) {
  if (address.family() == Address::Family::none) {
    throw UsageError("this Address is empty: get one from Address::parse or resolve");
  }
  Owned<SocketCore> socket(new SocketCore(pool.share(), options));
  socket->name_size = address.native_size();
  std::memcpy(&socket->name, address.native(), address.native_size());
  const long fd = system_call(SYS_socket, socket->name.ss_family, type | socket_flags, 0);
  if (fd < 0) throw_socket_error(fd, "make a socket for", *socket);
  socket->fd = static_cast<int>(fd);
  apply_options(*socket, type == SOCK_STREAM && address.family() != Address::Family::local);
  return socket;
}

Task<> bind_socket(SocketCore& socket, bool reuse_port, bool ipv6_only, int backlog) {
  if (reuse_port && socket.name.ss_family != AF_UNIX) {
    set_socket_option(socket, SOL_SOCKET, SO_REUSEPORT, 1);
  }
  if (socket.name.ss_family == AF_INET6) {
    set_socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, ipv6_only ? 1 : 0);
  }
  co_await operation_on(socket, {.code = IoCode::listen, .flags = backlog});
  read_name(socket, SYS_getsockname);  // The kernel may have chosen the port.
}

Owned<SocketCore> adopt_socket(IoCore& pool, int fd, SocketKind kind,
                               const SocketOptions& options) {
  pool.services().process.require_current();
  require_kind(fd, kind);
  Owned<SocketCore> socket(new SocketCore(pool.share(), options));
  socket->fd = fd;
  try {
    read_name(*socket, kind == SocketKind::connection ? SYS_getpeername : SYS_getsockname);
    apply_options(*socket, socket_option(*socket, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP);
  } catch (...) {
    socket->fd = -1;
    throw;
  }
  system_call(SYS_fcntl, fd, F_SETFD, FD_CLOEXEC);
  system_call(SYS_fcntl, fd, F_SETFL, system_call(SYS_fcntl, fd, F_GETFL) | O_NONBLOCK);
  return socket;
}

}  // namespace bulkhead::detail
