#pragma once

#include <sys/socket.h>

#include <memory>
#include <span>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/socket.hpp"
#include "io/calls.hpp"
#include "io/descriptor.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {

/// The inside of a `Socket` or a `Listener`.
class SocketCore final : public Descriptor {
 public:
  SocketCore(std::shared_ptr<IoCore> owner, const SocketOptions& options) noexcept
      : Descriptor(std::move(owner)), options(options) {}

  const char* kind() const noexcept override { return "socket"; }
  Address address() const { return {reinterpret_cast<const sockaddr*>(&name), name_size}; }

  const SocketOptions options;
  // These two are set with `fd`.
  sockaddr_storage name{};  ///< A listener's own, and a connection's peer's.
  socklen_t name_size = sizeof name;
  bool is_accepted = false;  ///< Then whoever waits on it goes on at the node of its ring.
  /// The index of the reactor that takes its operations, from the first of them on.
  std::atomic<std::size_t> ring{~std::size_t{0}};
  /// The last receive emptied the kernel's buffer, so a try before waiting would be in vain.
  std::atomic<bool> was_drained{false};
  /// Until when a listener logs no further shortage.
  std::atomic<TimePoint> quiet_until{TimePoint::min()};

 private:
  void close_fd() noexcept override {
    if (fd >= 0) system_call(SYS_close, fd);
  }
};

/// For an operation that `is_on_socket`.
inline SocketCore& socket_of(const OperationCore& op) noexcept {
  BULKHEAD_ASSERT(is_on_socket(op));
  return static_cast<SocketCore&>(*op.descriptor);
}

/// What is left of a vectored send.
struct Gather {
  explicit Gather(std::span<iovec> parts) noexcept : rest(parts) { advance(0); }
  void advance(std::size_t bytes) noexcept;

  std::span<iovec> rest;
  msghdr message{};
};

inline constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

}  // namespace bulkhead::detail
