#include "tools/admin/sockets.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <mutex>
#include <set>

#include "bulkhead/errors.hpp"
#include "runtime/base/small_file.hpp"
#include "runtime/base/text.hpp"
#include "tools/admin/system.hpp"

namespace bulkhead::detail::admin {
namespace {

constexpr int stream_flags = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr int backlog = SOMAXCONN;

/// Checks that a directory is the user's alone, and locks it. Under the lock nobody is between
/// `bind` and `listen`, so a socket that refuses connections is dead.
class LockedDirectory {
 public:
  LockedDirectory(const std::string& path, uid_t user)
      : fd_(open_to_read(path.c_str(), O_DIRECTORY | O_NOFOLLOW)) {
    const std::string advice = "; set BULKHEAD_ADMIN_DIR to a directory of your own, of mode 700";
    struct stat status{};
    if (!fd_ || fstat(fd_.get(), &status) != 0) {
      const int error = errno;
      fail("cannot open " + in_quotes(path) + ", which must be no symlink" + advice, error);
    }
    if (status.st_uid != user) fail(in_quotes(path) + " belongs to another user" + advice, EACCES);
    if ((status.st_mode & 077) != 0) fail(in_quotes(path) + " is open to others" + advice, EACCES);
    if (TEMP_FAILURE_RETRY(flock(fd_.get(), LOCK_EX)) != 0) fail("cannot lock " + in_quotes(path));
  }
  // Closing would not unlock it if another thread has forked meanwhile.
  ~LockedDirectory() { flock(fd_.get(), LOCK_UN); }

 private:
  OwnedFd fd_;
};

/// With a slash at its end, a symlink would be followed in spite of O_NOFOLLOW.
std::string plain_path(const std::string& directory) {
  std::string path = std::filesystem::absolute(directory);
  while (path.size() > 1 && path.back() == '/') path.pop_back();
  return path;
}

/// `bind` or `connect`; gives the error, or 0.
int reach(const OwnedFd& socket, const std::string& path,
          int (*call)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) return ENAMETOOLONG;
  path.copy(address.sun_path, path.size());
  return call(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
}

OwnedFd unix_socket() {
  OwnedFd made(::socket(AF_UNIX, stream_flags, 0));
  if (!made) fail("cannot make a socket");
  return made;
}

bool peer_of(const OwnedFd& socket, ucred& peer) noexcept {
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
}

/// The caller holds the directory's lock.
std::vector<Endpoint> sweep(const std::string& directory, uid_t user) {
  std::vector<Endpoint> live;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    Endpoint endpoint{.id = entry.path().stem(), .path = entry.path()};
    std::error_code gone;
    if (entry.path().extension() != ".sock" ||
        endpoint.id.find_first_not_of("0123456789.") != std::string::npos ||
        !std::filesystem::is_socket(entry.symlink_status(gone))) {
      continue;
    }
    const OwnedFd probe = unix_socket();
    const int error = reach(probe, endpoint.path, ::connect);
    ucred peer{};
    if (error == 0 && peer_of(probe, peer)) endpoint.pid = peer.pid, endpoint.user = peer.uid;
    // A forked child keeps its dead parent's socket open, and never answers.
    const bool orphan = endpoint.pid != 0 && kill(endpoint.pid, 0) != 0 && errno == ESRCH;
    if (error == ECONNREFUSED || orphan) {
      if (user == geteuid()) ::unlink(endpoint.path.c_str());
    } else if (error != ENOENT) {
      live.push_back(std::move(endpoint));
    }
  }
  std::ranges::sort(live, {}, &Endpoint::id);
  return live;
}

/// The files to remove if `exit` is called while an `Admin` lives.
struct SocketFiles {
  std::mutex mutex;
  std::set<std::pair<pid_t, std::string>> all;

  static SocketFiles& instance() {
    // Never destroyed, since a static `Admin` may end after the handler has run.
    static SocketFiles* const files = [] {
      const auto unlock = [] { instance().mutex.unlock(); };
      pthread_atfork([] { instance().mutex.lock(); }, unlock, unlock);
      std::atexit([] { instance().remove(nullptr); });
      return new SocketFiles;
    }();
    return *files;
  }

  /// One file, or every one; but never the parent's, in a forked child.
  void remove(const std::string* only) noexcept {
    const std::lock_guard locked(mutex);
    std::erase_if(all, [&](const auto& file) {
      if (file.first != getpid() || (only != nullptr && file.second != *only)) return false;
      ::unlink(file.second.c_str());
      return true;
    });
  }
};

}  // namespace

std::string socket_directory(uid_t user) {
  const char* chosen = secure_getenv("BULKHEAD_ADMIN_DIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp/bulkhead-" + std::to_string(user);
}

std::vector<Endpoint> find_endpoints(const std::string& directory, uid_t user) {
  const std::string path = plain_path(directory);
  if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT) return {};
  const LockedDirectory locked(path, user);
  return sweep(path, user);
}

PrivateSocket::PrivateSocket(const std::string& directory) : socket_(unix_socket()) {
  const std::string folder = plain_path(directory);
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    const int error = errno;
    fail("cannot make " + in_quotes(folder), error);
  }
  const LockedDirectory locked(folder, geteuid());
  sweep(folder, geteuid());
  // Linux gives the file the socket's mode, so it is never wider, and the umask is left alone.
  if (fchmod(fd(), 0600) != 0) fail("cannot set a socket's mode");
  int error = EADDRINUSE;
  for (int number = 0; error == EADDRINUSE; ++number) {
    path_ = folder + '/' + std::to_string(getpid()) + '.' + std::to_string(number) + ".sock";
    error = reach(socket_, path_, ::bind);
  }
  if (error == 0 && ::listen(fd(), backlog) != 0) error = errno;
  if (error != 0) fail("cannot listen on " + in_quotes(path_), error);
  SocketFiles& files = SocketFiles::instance();
  const std::lock_guard listing(files.mutex);
  files.all.emplace(getpid(), path_);
}

PrivateSocket::~PrivateSocket() { SocketFiles::instance().remove(&path_); }

bool is_trusted(const OwnedFd& connection) noexcept {
  ucred peer{};
  return peer_of(connection, peer) && (peer.uid == geteuid() || peer.uid == 0);
}

OwnedFd listen_on_tcp(const std::string& address, std::uint16_t port) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    throw UsageError("metrics_address is " + in_quotes(address) +
                     "; it must be numeric, such as 127.0.0.1 or ::1");
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);
  const std::string failure = "cannot listen on " + address + ", port " + std::to_string(port);
  OwnedFd socket(::socket(found->ai_family, stream_flags, 0));
  const int on = 1;
  if (!socket || setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(socket.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      ::listen(socket.get(), backlog) != 0) {
    fail(failure);
  }
  return socket;
}

std::uint16_t port_of(const OwnedFd& socket) {
  sockaddr_in6 address{};  // IPv4 has its port in the same place.
  socklen_t size = sizeof address;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    fail("getsockname");
  }
  return ntohs(address.sin6_port);
}

}  // namespace bulkhead::detail::admin
