#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "bench/suite/suite.hpp"

namespace suite {

/// Serves on loopback, on threads of this process, for as long as it lives.
class Server {
 public:
  virtual ~Server() = default;
  virtual std::uint16_t port() const = 0;
};

/// What a server does for each request, beyond sending a fixed reply.
struct Service {
  std::filesystem::path data{};         ///< If given, it reads a block of this file and computes.
  bool has_idle_timeout = false;        ///< On each wait for a request.
  std::filesystem::path certificate{};  ///< If given, with its key, the connections are TLS.
  bool has_large_reply = false;
};

inline constexpr std::chrono::seconds idle_timeout{60};

/// One connection's work, which is the same on every side.
class Exchange {
 public:
  static constexpr std::uint64_t file_size = 16 << 20;

  explicit Exchange(std::uint64_t seed, bool has_large_reply = false)
      : random_(seed), has_large_reply_(has_large_reply) {}

  std::span<std::byte> room() { return std::as_writable_bytes(std::span(input_)).subspan(size_); }
  /// Whether the request is now whole. wrk sends one at a time.
  bool took(std::size_t bytes) {
    size_ += bytes;
    const bool is_whole = std::string_view(input_.data(), size_).ends_with("\r\n\r\n");
    if (is_whole) size_ = 0;
    return is_whole;
  }

  // For the mixed request: read `block` from `next_offset`, and then `compute`.
  std::span<std::byte> block() { return std::as_writable_bytes(std::span(block_)); }
  std::uint64_t next_offset() {
    random_ = mix(random_);
    return offset_ = random_ % (file_size / sizeof block_) * sizeof block_;
  }
  /// About 200 microseconds.
  void compute() {
    burn(60'000);
    is_right_ = block_[0] == mix(offset_ / sizeof(Answer));
  }

  std::string_view reply() const {
    if (has_large_reply_) return large_reply();
    return is_right_ ? "HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\nHello, client\n"
                     : "HTTP/1.1 500 Wrong block\r\nContent-Length: 0\r\n\r\n";
  }

 private:
  static std::string_view large_reply() {
    static const std::string text =
        "HTTP/1.1 200 OK\r\nContent-Length: 262144\r\n\r\n" + std::string(262'144, 'x');
    return text;
  }

  std::array<char, 1024> input_{};
  std::size_t size_ = 0;
  std::array<Answer, 512> block_{};
  std::uint64_t random_;
  std::uint64_t offset_ = 0;
  bool has_large_reply_;
  bool is_right_ = true;
};

// Each gives null if its libraries are missing.
std::unique_ptr<Server> serve_with_bulkhead(const Service& service, bool try_inline);
std::unique_ptr<Server> serve_with_asio(const Service& service);
std::unique_ptr<Server> serve_with_libuv();

}  // namespace suite
