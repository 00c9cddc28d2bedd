#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "bulkhead/detail/base/compiler.hpp"

struct sockaddr;

namespace bulkhead {

/// Where a socket listens or connects: a plain value, for any thread. The three makers throw
/// std::invalid_argument for text that is no address, and look up no names: `resolve` does that.
class Address {
 public:
  /// `local` is a Unix socket, and `none` an empty address.
  enum class Family : unsigned char { none, ipv4, ipv6, local };

  /// An empty one.
  Address() = default;
  /// For system calls. It points into this object.
  Address(const sockaddr* native, std::size_t size);

  /// "127.0.0.1:80", "[::1]:80", "unix:/run/app.sock", or "unix:@name" for an abstract socket.
  static Address parse(std::string_view text);
  /// `host` is numeric, as "127.0.0.1", "::1" and "fe80::1%eth0" are.
  static Address ip(std::string_view host, std::uint16_t port);
  /// A Unix socket. A leading '@' makes it abstract.
  static Address local(std::string_view path);

  Family family() const noexcept;
  /// The numeric host, or a Unix socket's path.
  std::string host() const;
  /// 0 for a Unix socket.
  std::uint16_t port() const noexcept;
  /// True of every Unix socket too.
  bool is_loopback() const noexcept;
  /// As `parse` takes it.
  std::string to_string() const;

  const sockaddr* native() const noexcept { return reinterpret_cast<const sockaddr*>(&bytes_); }
  unsigned native_size() const noexcept { return size_; }

  friend bool operator==(const Address&, const Address&) = default;

 private:
  template <class Native>
  Native as() const noexcept;

  alignas(8) std::array<std::byte, 128> bytes_{};
  unsigned size_ = 0;
};

/// As `to_string`, with control characters escaped.
std::ostream& operator<<(std::ostream& out, const Address& address);

}  // namespace bulkhead
