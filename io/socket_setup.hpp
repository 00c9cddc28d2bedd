#pragma once

#include "io/socket_core.hpp"

// Making, adopting and configuring sockets, on the caller's thread. Failures throw `IoError`.

namespace bulkhead::detail {

enum class SocketKind : unsigned char { connection, listener, datagram };

[[noreturn]] void throw_socket_error(long result, const char* call, const SocketCore& socket);

/// A call that never waits. Gives its result, or minus the error.
template <class... Args>
long call_on(SocketCore& socket, long number, Args... args) noexcept {
  const DescriptorUse use(socket);
  return use ? system_call(number, socket.fd, args...) : -EBADF;
}

void set_socket_option(SocketCore& socket, int level, int name, int value);
int socket_option(SocketCore& socket, int level, int name);
/// As its options say.
void size_buffers(SocketCore& socket);

/// `type` is SOCK_STREAM or SOCK_DGRAM. Throws `UsageError` for an empty address.
Owned<SocketCore> make_socket(IoCore& pool, const Address& address, int type,
                              const SocketOptions& options);
/// Binds it to its name, and listens unless `backlog` is -1.
Task<> bind_socket(SocketCore& socket, bool reuse_port, bool ipv6_only, int backlog);
/// If this throws, `fd` is still the caller's.
Owned<SocketCore> adopt_socket(IoCore& pool, int fd, SocketKind kind, const SocketOptions& options);

}  // namespace bulkhead::detail
