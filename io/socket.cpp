// The public face of sockets.

#include "bulkhead/socket.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "bulkhead/io_pool.hpp"
#include "bulkhead/this_task.hpp"
#include "bulkhead/timeout.hpp"
#include "io/calls.hpp"
#include "io/io_core.hpp"
#include "io/pauses.hpp"
#include "io/socket_core.hpp"
#include "io/system.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {
namespace detail {
namespace {

[[noreturn]] void throw_socket_error(long result, const char* call, const SocketCore& socket) {
  throw IoError(static_cast<int>(-result),
                std::string(call) + ' ' + in_quotes(socket.address().to_string()));
}

/// A call that never waits, on the caller's thread.
template <class... Args>
long call_on(SocketCore& socket, long number, Args... args) noexcept {
  if (!socket.begin_use()) return -EBADF;
  const long result = system_call(number, socket.fd, args...);
  socket.end_use();
  return result;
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

void size_buffers(SocketCore& socket) {
  size_buffer(socket, true);
  size_buffer(socket, false);
}

Owned<SocketCore> make_socket(IoCore& pool, const Address& address, const SocketOptions& options) {
  if (address.family() == Address::Family::none) {
    throw UsageError("this Address is empty: get one from Address::parse or resolve");
  }
  Owned<SocketCore> socket(new SocketCore(pool.share(), options));
  socket->name_size = address.native_size();
  std::memcpy(&socket->name, address.native(), address.native_size());
  const long fd = system_call(SYS_socket, socket->name.ss_family, SOCK_STREAM | socket_flags, 0);
  if (fd < 0) throw_socket_error(fd, "make a socket for", *socket);
  socket->fd = static_cast<int>(fd);

  size_buffers(*socket);
  if (address.family() == Address::Family::local) return socket;
  if (options.no_delay) set_socket_option(*socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (options.keep_alive != Duration::never()) {
    using std::chrono::seconds;
    const Duration longest = seconds(32767);  // The kernel's limit.
    const Duration idle = std::clamp<Duration>(options.keep_alive, seconds(1), longest);
    const auto whole = static_cast<int>(std::chrono::ceil<seconds>(idle.chrono()).count());
    set_socket_option(*socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_socket_option(*socket, IPPROTO_TCP, TCP_KEEPIDLE, whole);
    set_socket_option(*socket, IPPROTO_TCP, TCP_KEEPINTVL, (whole + 2) / 3);
    set_socket_option(*socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
  }
  return socket;
}

bool is_shortage(int error) noexcept {
  return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

Task<Socket> accept_from(Ref<SocketCore> listener) {
  // Made first, so that nothing can fail between the kernel's giving a descriptor and its owning.
  Owned<SocketCore> fresh(new SocketCore(listener->pool, listener->options));
  fresh->is_accepted = true;
  for (Pauses pauses; fresh->fd < 0;) {
    try {
      co_await operation_on(*listener, {.code = IoCode::accept, .data = fresh.get()});
    } catch (const IoError& error) {
      if (!is_shortage(error.code().value())) throw;
      const TimePoint now = this_task::now();
      if (now >= listener->quiet_until.load(relaxed)) {
        listener->quiet_until.store(now + std::chrono::seconds(10), relaxed);
        listener->pool->services().reporter.log(error.what() +
                                                std::string("; new connections must wait"));
      }
    }
    if (fresh->fd < 0) co_await pauses.next();
  }
  // A TCP socket inherits its listener's options.
  if (listener->name.ss_family == AF_UNIX) size_buffers(*fresh);
  co_return Socket(std::move(fresh));
}

IoRead receive_into(SocketCore& socket, std::span<std::byte> buffer, int flags) noexcept {
  return operation_on<IoRead>(
      socket,
      {.code = IoCode::receive, .data = buffer.data(), .size = buffer.size(), .flags = flags});
}

Task<std::size_t> fill_from(Ref<SocketCore> socket, std::span<std::byte> buffer) {
  if (buffer.empty()) co_return 0;
  co_return co_await receive_into(*socket, buffer, MSG_WAITALL);
}

Task<> send_gathered(Ref<SocketCore> socket, std::vector<iovec> parts, std::size_t size) {
  Gather gather(parts);
  co_await operation_on(*socket, {.code = IoCode::send_vectored, .data = &gather, .size = size});
}

Task<Listener> listen_on(IoCore& pool, Address address, ListenOptions options) {
  auto socket = make_socket(pool, address, options.accepted);
  if (address.family() != Address::Family::local) {
    // Or a restart would have to wait for the last run's connections to be forgotten.
    set_socket_option(*socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (options.reuse_port) set_socket_option(*socket, SOL_SOCKET, SO_REUSEPORT, 1);
  }
  if (address.family() == Address::Family::ipv6) {
    set_socket_option(*socket, IPPROTO_IPV6, IPV6_V6ONLY, options.ipv6_only ? 1 : 0);
  }
  co_await operation_on(*socket, {.code = IoCode::listen, .flags = options.backlog});
  // The kernel may have chosen the port.
  socket->name_size = sizeof socket->name;
  call_on(*socket, SYS_getsockname, &socket->name, &socket->name_size);
  co_return Listener(std::move(socket));
}

Task<Socket> connect_to(IoCore& pool, Address address, SocketOptions options) {
  auto socket = make_socket(pool, address, options);
  for (Pauses pauses;;) {
    try {
      co_await operation_on(*socket, {IoCode::connect});
      break;
    } catch (const IoError& error) {
      if (error.code().value() != EAGAIN || address.family() != Address::Family::local) throw;
    }
    co_await pauses.next();
  }
  Socket made(std::move(socket));
  // If nothing listens on a port of this host, TCP may pick that very port and answer itself.
  if (made.local_address() == address) {
    throw IoError(ECONNREFUSED, "connect to " + in_quotes(address.to_string()));
  }
  co_return made;
}

Task<Socket> connect_to_any(IoCore& pool, std::vector<Address> addresses, SocketOptions options) {
  if (addresses.empty()) throw UsageError("connect needs at least one address");
  std::exception_ptr first_failure;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    // An address that never answers must leave time for the others.
    Duration share = Duration::never();
    if (const TimePoint deadline = this_task::deadline(); deadline != TimePoint::max()) {
      share = (deadline - this_task::now()) / static_cast<long>(addresses.size() - i);
    }
    try {
      co_return co_await with_timeout(share, connect_to(pool, addresses[i], options));
    } catch (const std::runtime_error&) {
      if (this_task::stop_requested()) throw;
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  std::rethrow_exception(first_failure);
}

Ref<SocketCore> share(SocketCore& socket) noexcept { return Ref<SocketCore>::share(&socket); }

}  // namespace
}  // namespace detail

detail::SocketCore& SocketBase::core() const {
  if (!core_) throw UsageError("this socket is empty: get one from connect, listen or accept");
  return *core_;
}

void SocketBase::close() const noexcept {
  // The end of a pending operation may let this object's owner destroy it.
  if (core_) detail::share(*core_)->close();
}

int SocketBase::fd() const noexcept { return detail::open_fd_of(core_.get()); }

Address SocketBase::local_address() const {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  const long result = detail::call_on(core(), SYS_getsockname, &name, &size);
  if (result < 0) detail::throw_socket_error(result, "get the local address of", *core_);
  return {reinterpret_cast<sockaddr*>(&name), size};
}

void SocketBase::set_option(int level, int name, int value) const {
  detail::set_socket_option(core(), level, name, value);
}

int SocketBase::option(int level, int name) const {
  return detail::socket_option(core(), level, name);
}

detail::IoRead Socket::receive(detail::BorrowedBuffer buffer) const {
  detail::require_room(buffer.view, "receive");
  return detail::receive_into(core(), buffer.view, 0);
}

Task<std::size_t> Socket::receive_all(detail::BorrowedBuffer buffer) const {
  return detail::as_operation(detail::fill_from(detail::share(core()), buffer.view));
}

detail::IoOperation Socket::send_all(detail::BorrowedBytes bytes) const {
  auto* data = const_cast<std::byte*>(bytes.view.data());
  return detail::operation_on(
      core(), {.code = detail::IoCode::send, .data = data, .size = bytes.view.size()});
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): so that a braced list may be given
Task<> Socket::send_vectored(std::vector<std::span<const std::byte>> parts) const {
  std::vector<iovec> native;
  native.reserve(parts.size());
  std::size_t size = 0;
  for (const std::span<const std::byte> part : parts) {
    native.push_back({const_cast<std::byte*>(part.data()), part.size()});
    size += part.size();
  }
  return detail::as_operation(
      detail::send_gathered(detail::share(core()), std::move(native), size));
}

void Socket::shutdown(Direction direction) const {
  constexpr std::array<int, 3> native{SHUT_RD, SHUT_WR, SHUT_RDWR};
  // It fails only if the socket is closed or the connection is gone.
  detail::call_on(core(), SYS_shutdown, native[static_cast<std::size_t>(direction)]);
}

Address Socket::peer_address() const { return core().address(); }

Task<Socket> Listener::accept() const {
  return detail::as_operation(detail::accept_from(detail::share(core())));
}

Task<Listener> IoPool::listen(Address address, ListenOptions options) {
  return detail::as_operation(detail::listen_on(core(), address, options));
}

Task<Socket> IoPool::connect(Address address, SocketOptions options) {
  return detail::as_operation(detail::connect_to(core(), address, options));
}

Task<Socket> IoPool::connect(std::vector<Address> addresses, SocketOptions options) {
  return detail::as_operation(detail::connect_to_any(core(), std::move(addresses), options));
}

}  // namespace bulkhead
