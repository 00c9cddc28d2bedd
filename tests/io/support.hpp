#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"
#include "tests/support/skip.hpp"

namespace test {

inline bh::Config io_config(bh::IoBackend backend, std::size_t depth = 256) {
  // Tests count descriptors, so the watchdog is given no reason to read files.
  return {.cpu = {{.workers = 2}},
          .io = {{.threads = 1, .depth = depth, .backend = backend}},
          .watch = {.stall_after = bh::Duration::never()},
          .machine = std::make_shared<bh::Machine>(bh::Machine::detect())};
}

inline bool has_io_uring() {
  static const bool has =
      bh::Runtime(io_config(bh::IoBackend::automatic)).io().backend() == bh::IoBackend::io_uring;
  return has;
}

/// Makes the calling case run once on each back end.
inline bh::IoBackend each_backend() {
  auto backend = bh::IoBackend::fallback;
  SUBCASE("io_uring") {
    if (has_io_uring()) {
      backend = bh::IoBackend::io_uring;
    } else {
      skip("io_uring is denied here, so only the fallback was tested");
    }
  }
  SUBCASE("fallback") {}
  return backend;
}

/// A new directory, removed at the end.
class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "bulkhead-io-XXXXXX") {
    REQUIRE(mkdtemp(path_.data()) != nullptr);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + '/' + name; }

  /// Some file systems refuse O_DIRECT at the open, and some at the first transfer.
  bool supports_direct() const {
    const bh::AlignedBuffer block(bh::AlignedBuffer::default_alignment);
    std::ranges::fill(block, std::byte{});
    const int fd = open(file("probe").c_str(), O_WRONLY | O_DIRECT | O_CLOEXEC);
    const bool works = write(fd, block.data(), block.size()) > 0;
    close(fd);
    return works;
  }

  std::string file(const std::string& name, const std::string& contents = {}) const {
    std::ofstream(*this / name, std::ios::binary) << contents;
    return *this / name;
  }

 private:
  std::string path_;
};

inline std::string contents_of(const std::string& path) {
  std::ostringstream all;
  all << std::ifstream(path, std::ios::binary).rdbuf();
  return all.str();
}

inline std::string random_bytes(std::size_t size) {
  std::mt19937_64 random(seed());
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

inline std::span<std::byte> bytes_of(std::string& text) {
  return std::as_writable_bytes(std::span(text));
}

inline std::size_t open_descriptors() {
  return static_cast<std::size_t>(
      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
}

/// The error of type E that `work` must end with.
template <class E = bh::IoError, class W>
E error_of(bh::Runtime& rt, W&& work) {
  try {
    static_cast<void>(rt.run(std::forward<W>(work)));
  } catch (const E& error) {
    return error;
  }
  throw std::logic_error("the work did not fail");
}

inline bool mentions(const std::exception& error, const std::string& text) {
  return std::string_view(error.what()).find(text) != std::string_view::npos;
}

/// Two blocking descriptors: what is written to `in` comes from `out`.
struct Channel {
  enum Kind { pipe, socket, fifo };

  explicit Channel(Kind kind = pipe) {
    std::array<int, 2> ends{};
    if (kind == pipe) REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
    if (kind == socket) {
      REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
      const int tiny = 1;
      REQUIRE(setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &tiny, sizeof tiny) == 0);
    }
    if (kind == fifo) {
      const Folder folder;
      REQUIRE(mkfifo((folder / "fifo").c_str(), 0600) == 0);
      ends[0] = open((folder / "fifo").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
      ends[1] = open((folder / "fifo").c_str(), O_WRONLY | O_CLOEXEC);
      REQUIRE(fcntl(ends[0], F_SETFL, 0) == 0);
    }
    out = ends[0];
    in = ends[1];
  }
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() {
    shut(in);
    shut(out);
  }

  static void shut(int& end) {
    if (end >= 0) close(std::exchange(end, -1));
  }

  void put(std::string_view text) const {
    REQUIRE(write(in, text.data(), text.size()) == std::ssize(text));
  }

  /// Closes `in`, and gives all that is still unread.
  std::string rest() {
    shut(in);
    std::string all;
    std::array<char, 4096> part{};
    for (ssize_t got = 0; (got = read(out, part.data(), part.size())) > 0;) {
      all.append(part.data(), static_cast<std::size_t>(got));
    }
    return all;
  }

  int in;
  int out;
};

inline constexpr std::array channel_kinds{Channel::pipe, Channel::socket, Channel::fifo};

inline bh::Task<std::string> read_text(bh::IoPool& io, int fd, std::size_t most = 64) {
  std::string text(most, '\0');
  text.resize(co_await io.read_some(fd, bytes_of(text)));
  co_return text;
}

inline bh::Task<std::string> read_file(bh::IoPool& io, std::string path, std::size_t most = 64) {
  const bh::File file = co_await io.open(std::move(path));
  std::string text(most, '\0');
  text.resize(co_await file.read(bytes_of(text), 0));
  co_return text;
}

inline void until_active(bh::IoPool& io, std::uint64_t operations) {
  until([&] { return io.stats().active == operations; });
}

/// By the runtime's IO threads, so far.
inline std::uint64_t calls_made(const bh::Runtime& rt) {
  std::uint64_t calls = 0;
  for (const bh::PoolMetrics& pool : rt.metrics().pools) {
    for (const bh::RingMetrics& ring : pool.rings) calls += ring.steps;
  }
  return calls;
}

inline bh::Address any_port() { return bh::Address::parse("127.0.0.1:0"); }

struct Link {
  bh::Socket client, server;
};

inline bh::Task<Link> link_to(bh::IoPool& io, const bh::Listener& listener,
                              bh::SocketOptions options) {
  auto [client, server] =
      co_await bh::when_all(io.connect(listener.local_address(), options), listener.accept());
  co_return Link{std::move(client), std::move(server)};
}

inline bh::Task<Link> make_link(bh::IoPool& io, bh::Address address = any_port(),
                                bh::SocketOptions options = {}) {
  const bh::Listener listener = co_await io.listen(address, {.accepted = options});
  co_return co_await link_to(io, listener, options);
}

inline bh::Task<std::string> receive_text(const bh::Socket& socket, std::size_t most = 64) {
  std::string text(most, '\0');
  text.resize(co_await socket.receive(bytes_of(text)));
  co_return text;
}

/// Returns only if the IO thread is free to serve a socket.
inline void check_round_trip(bh::Runtime& rt, const Link& link) {
  rt.run(link.client.send_all("beat"));
  CHECK(rt.run(receive_text(link.server)) == "beat");
}

}  // namespace test
