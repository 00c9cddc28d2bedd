#include "bulkhead/address.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <ostream>
#include <system_error>

#include "bulkhead/resolve.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {
namespace {

constexpr std::string_view local_prefix = "unix:";
constexpr std::size_t path_offset = offsetof(sockaddr_un, sun_path);

[[noreturn]] void throw_no_address(std::string_view text, const std::string& why) {
  throw std::invalid_argument(detail::in_quotes(text) + " is not an address: " + why);
}

/// Gives 0, or an error of getaddrinfo.
int look_up(const std::string& host, std::uint16_t port, int flags, std::vector<Address>& found) {
  if (host.empty() || host.find('\0') != std::string::npos) return EAI_NONAME;
  addrinfo wanted{};
  wanted.ai_flags = flags | AI_NUMERICSERV;
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &first);
  if (error != 0) return error;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, &freeaddrinfo);
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    const Address address(one->ai_addr, one->ai_addrlen);
    if (std::ranges::find(found, address) == found.end()) found.push_back(address);
  }
  return 0;
}

}  // namespace

template <class Native>
Native Address::as() const noexcept {
  Native native;
  std::memcpy(&native, bytes_.data(), sizeof native);
  return native;
}

Address::Address(const sockaddr* native, std::size_t size)
    : size_(static_cast<unsigned>(std::min(size, sizeof bytes_))) {
  std::memcpy(bytes_.data(), native, size_);
}

Address Address::parse(std::string_view text) {
  if (text.starts_with(local_prefix)) return local(text.substr(local_prefix.size()));
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool in_brackets = host.starts_with('[') && host.ends_with(']');
  if (colon == std::string_view::npos || in_brackets != (host.find(':') < host.size())) {
    throw_no_address(text, "write 127.0.0.1:80, [::1]:80 or unix:/path");
  }
  if (in_brackets) host = host.substr(1, host.size() - 2);
  std::uint16_t port = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, port);
  if (error != std::errc() || stop != end) throw_no_address(text, "a port is from 0 to 65535");
  return ip(host, port);
}

Address Address::ip(std::string_view host, std::uint16_t port) {
  const std::string name(host);
  std::vector<Address> found;
  // getaddrinfo alone would take "1.2.3" for 1.2.0.3, and "010.0.0.1" for 8.0.0.1.
  in_addr ignored{};
  const bool plausible =
      name.find(':') != std::string::npos || inet_pton(AF_INET, name.c_str(), &ignored) == 1;
  if (!plausible || look_up(name, port, AI_NUMERICHOST, found) != 0) {
    throw_no_address(host, "the host must be numeric; look a name up with resolve");
  }
  return found.front();
}

Address Address::local(std::string_view path) {
  sockaddr_un native{};
  constexpr std::size_t longest = sizeof native.sun_path - 1;
  const bool is_abstract = path.starts_with('@');
  if (path.empty() || path.size() > longest || (!is_abstract && path.find('\0') < path.size())) {
    throw_no_address(path, "the path of a Unix socket has 1 to " + std::to_string(longest) +
                               " bytes, none of them null");
  }
  native.sun_family = AF_UNIX;
  path.copy(native.sun_path, path.size());
  if (is_abstract) native.sun_path[0] = '\0';
  return {reinterpret_cast<sockaddr*>(&native), path_offset + path.size() + (is_abstract ? 0 : 1)};
}

Address::Family Address::family() const noexcept {
  switch (as<sockaddr>().sa_family) {
    case AF_INET:
      return Family::ipv4;
    case AF_INET6:
      return Family::ipv6;
    case AF_UNIX:
      return Family::local;
    default:
      return Family::none;
  }
}

std::string Address::host() const {
  if (family() == Family::local) {
    if (size_ <= path_offset) return {};  // The connecting end has no name.
    const std::string path(reinterpret_cast<const char*>(&bytes_[path_offset]),
                           size_ - path_offset);
    return path[0] == '\0' ? '@' + path.substr(1) : path.substr(0, path.find('\0'));
  }
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(native(), size_, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

std::uint16_t Address::port() const noexcept {
  if (family() == Family::ipv4) return ntohs(as<sockaddr_in>().sin_port);
  return family() == Family::ipv6 ? ntohs(as<sockaddr_in6>().sin6_port) : 0;
}

bool Address::is_loopback() const noexcept {
  if (family() == Family::ipv4) {
    return ntohl(as<sockaddr_in>().sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  if (family() != Family::ipv6) return family() == Family::local;
  const in6_addr ip = as<sockaddr_in6>().sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&ip) ||
         (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[12] == IN_LOOPBACKNET);
}

std::string Address::to_string() const {
  if (family() == Family::none) return {};
  if (family() == Family::local) return std::string(local_prefix) + host();
  return (family() == Family::ipv6 ? '[' + host() + ']' : host()) + ':' + std::to_string(port());
}

std::ostream& operator<<(std::ostream& out, const Address& address) {
  return out << detail::printable(address.to_string());
}

Future<std::vector<Address>> resolve(BlockingPool& pool, std::string host, std::uint16_t port,
                                     JobOptions options) {
  if (options.name.empty()) options.name = "resolve";
  auto work = [host = std::move(host), port] {
    std::vector<Address> found;
    const int error = look_up(host, port, 0, found);
    if (error == 0) return found;
    const std::string why =
        error == EAI_SYSTEM ? std::generic_category().message(errno) : gai_strerror(error);
    throw ResolveError("resolve " + detail::in_quotes(host) + ": " + why);
  };
  return pool.submit(std::move(work), options);
}

}  // namespace bulkhead
