// The public face of connections and listeners.

#include "bulkhead/socket.hpp"

#include <array>
#include <climits>

#include "bulkhead/io_pool.hpp"
#include "bulkhead/this_task.hpp"
#include "bulkhead/timeout.hpp"
#include "io/calls.hpp"
#include "io/file_core.hpp"
#include "io/io_core.hpp"
#include "io/pauses.hpp"
#include "io/socket_core.hpp"
#include "io/socket_setup.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {
namespace detail {
namespace {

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

Task<> send_gathered(Ref<SocketCore> socket, Gather gather) {
  co_await operation_on(*socket,
                        {.code = IoCode::send_vectored, .data = &gather, .size = gather.size()});
}

Task<std::size_t> send_from(Ref<SocketCore> socket, Ref<FileCore> file, std::uint64_t offset,
                            std::size_t size) {
  const DescriptorUse use(*file);
  if (!use) throw Cancelled("send " + in_quotes(file->path) + ": the file was closed");
  if (!file->is_seekable) throw IoError(ESPIPE, "send " + in_quotes(file->path));
  co_return co_await operation_on<IoRead>(*socket, {.code = IoCode::send_file,
                                                    .path = file->path.c_str(),
                                                    .size = size,
                                                    .offset = offset,
                                                    .flags = file->fd});
}

Task<Listener> listen_on(IoCore& pool, Address address, ListenOptions options) {
  auto socket = make_socket(pool, address, SOCK_STREAM, options.accepted);
  // Or a restart would have to wait for the last run's connections to be forgotten.
  if (address.family() != Address::Family::local) {
    set_socket_option(*socket, SOL_SOCKET, SO_REUSEADDR, 1);
  }
  co_await bind_socket(*socket, options.reuse_port, options.ipv6_only,
                       options.backlog < 0 ? INT_MAX : options.backlog);
  co_return Listener(std::move(socket));
}

Task<Socket> connect_to(IoCore& pool, Address address, SocketOptions options) {
  auto socket = make_socket(pool, address, SOCK_STREAM, options);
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

}  // namespace
}  // namespace detail

detail::SocketCore& SocketBase::core() const {
  if (!core_) throw UsageError("this socket is empty: get one from an IoPool, or from accept");
  return *core_;
}

void SocketBase::close() const noexcept {
  // The end of a pending operation may let this object's owner destroy it.
  if (core_) detail::share(*core_)->close();
}

int SocketBase::release() const {
  const int fd = detail::share(core())->release();
  if (fd < 0) detail::throw_socket_error(fd, "release", *core_);
  return fd;
}

detail::IoWait SocketBase::wait(Ready awaited) const {
  return detail::operation_on<detail::IoWait>(
      core(), {.code = detail::IoCode::wait, .flags = detail::events_for(awaited)});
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

Task<> Socket::send_vectored(const detail::Parts& parts) const {
  return detail::as_operation(detail::send_gathered(detail::share(core()), detail::Gather(parts)));
}

Task<std::size_t> Socket::send_file(const File& file, std::uint64_t offset,
                                    std::size_t size) const {
  const auto source = detail::Ref<detail::FileCore>::share(&detail::Access::core(file));
  return detail::as_operation(detail::send_from(detail::share(core()), source, offset, size));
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

Socket IoPool::adopt(int fd, const SocketOptions& options) {
  return Socket(detail::adopt_socket(core(), fd, detail::SocketKind::connection, options));
}

Listener IoPool::adopt_listener(int fd, const SocketOptions& accepted) {
  return Listener(detail::adopt_socket(core(), fd, detail::SocketKind::listener, accepted));
}

Task<Socket> IoPool::connect(Address address, SocketOptions options) {
  return detail::as_operation(detail::connect_to(core(), address, options));
}

Task<Socket> IoPool::connect(std::vector<Address> addresses, SocketOptions options) {
  return detail::as_operation(detail::connect_to_any(core(), std::move(addresses), options));
}

}  // namespace bulkhead
