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

/// The inside of a `Socket`, a `Listener` or a `DatagramSocket`.
class SocketCore final : public Descriptor {
 public:
  SocketCore(std::shared_ptr<IoCore> owner, const SocketOptions& options) noexcept
      : Descriptor(std::move(owner)), options(options) {}

  const char* kind() const noexcept override { return "socket"; }
  Address address() const { return {reinterpret_cast<const sockaddr*>(&name), name_size}; }

  const SocketOptions options;
  // These three are set with `fd`.
  sockaddr_storage name{};  ///< A connection's peer's, and otherwise its own.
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

/// One datagram on its way.
struct Message {
  std::span<std::byte> bytes;
  const Address* peer = nullptr;  ///< To send to.
  // Of one that was received.
  sockaddr_storage sender{};
  socklen_t sender_size = 0;
  std::size_t whole_size = 0;
};

inline Ref<SocketCore> share(SocketCore& socket) noexcept {
  return Ref<SocketCore>::share(&socket);
}

inline constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

}  // namespace bulkhead::detail
