#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/owned_fd.hpp"

namespace bulkhead::detail::admin {

/// $BULKHEAD_ADMIN_DIR, or else /tmp/bulkhead-UID. Not $XDG_RUNTIME_DIR, which a service and a
/// shell of one user do not share, and which goes at logout.
std::string socket_directory(uid_t user);

/// A socket on which something listens.
struct Endpoint {
  std::string id;  ///< "PID.N", where N counts the endpoints of one process from 0.
  std::string path;
  /// From the kernel. Unknown if the listener's backlog is full, and `pid` also if it is in another
  /// namespace.
  pid_t pid = 0;
  uid_t user = static_cast<uid_t>(-1);
};

/// Removes the sockets of dead processes, if `user` is the caller, and gives the rest. Throws if
/// the directory is there but is not `user`'s alone.
std::vector<Endpoint> find_endpoints(const std::string& directory, uid_t user);

/// Listens on a new socket in a private directory. The file goes with this object, or at `exit`.
class PrivateSocket {
 public:
  explicit PrivateSocket(const std::string& directory);
  PrivateSocket(const PrivateSocket&) = delete;
  PrivateSocket& operator=(const PrivateSocket&) = delete;
  ~PrivateSocket();

  int fd() const noexcept { return socket_.get(); }
  const std::string& path() const noexcept { return path_; }

 private:
  OwnedFd socket_;
  std::string path_;
};

/// Whether the other end of a Unix socket is this user or root.
bool is_trusted(const OwnedFd& connection) noexcept;

OwnedFd listen_on_tcp(const std::string& address, std::uint16_t port);
std::uint16_t port_of(const OwnedFd& socket);

}  // namespace bulkhead::detail::admin
