// A UDP echo server, beside Asio's.

#include <sys/socket.h>

#include <bulkhead/runtime.hpp>
#include <thread>
#ifdef SUITE_HAS_ASIO
#include <asio/io_context.hpp>
#include <asio/ip/udp.hpp>
#endif

#include "bench/suite/servers.hpp"
#include "bench/suite/system.hpp"

namespace suite {
namespace {

using Payload = std::array<char, 64>;

// Each server has `loops` that receive a datagram and send it back, on one socket.

class BulkheadEcho final : public Server {
 public:
  BulkheadEcho(std::size_t loops, bool try_inline)
      : socket_(runtime_.run(
            runtime_.io().bind(bh::Address::ip("127.0.0.1", 0), {.try_inline = try_inline}))) {
    for (; loops > 0; --loops) {
      require(runtime_.cpu().post(echo(), {.daemon = true}) == bh::Status::ok, "cannot serve");
    }
  }
  ~BulkheadEcho() override { runtime_.shutdown(10s); }

  std::uint16_t port() const override { return socket_.local_address().port(); }

 private:
  bh::Task<> echo() const {
    for (Payload payload;;) {
      const auto [size, from] = co_await socket_.receive_from(payload);
      co_await socket_.send_to(std::span(payload).first(size), from);
    }
  }

  bh::Runtime runtime_{{.cpu = {{.workers = two_workers}}, .blocking = {}}};
  const bh::DatagramSocket socket_;
};

#ifdef SUITE_HAS_ASIO
class AsioEcho final : public Server {
 public:
  explicit AsioEcho(std::size_t loops) : loops_(loops) {
    for (Loop& loop : loops_) receive(loop);
    thread_ = std::jthread([this] { context_.run(); });
  }
  ~AsioEcho() override { context_.stop(); }

  std::uint16_t port() const override { return port_; }

 private:
  struct Loop {
    Payload payload{};
    asio::ip::udp::endpoint from;
  };

  void receive(Loop& loop) {
    socket_.async_receive_from(
        asio::buffer(loop.payload), loop.from, [&](std::error_code error, std::size_t size) {
          if (error) return;
          socket_.async_send_to(
              asio::buffer(loop.payload, size), loop.from,
              [&](std::error_code /*error*/, std::size_t /*sent*/) { receive(loop); });
        });
  }

  asio::io_context context_{1};
  asio::ip::udp::socket socket_{context_, {asio::ip::address_v4::loopback(), 0}};
  const std::uint16_t port_ = socket_.local_endpoint().port();
  std::vector<Loop> loops_;
  std::jthread thread_;
};
#endif

/// Keeps `window` datagrams under way, which is too few for the kernel to drop any.
Answer echoes_from(const Server& server, std::size_t count, std::size_t window) {
  const OwnedFd client = connect_on_loopback(SOCK_DGRAM, server.port());
  Payload payload{};
  Answer bytes = 0;
  for (std::size_t i = 0; i < count + window; ++i) {
    if (i >= window)
      bytes += checked(recv(client.get(), payload.data(), payload.size(), 0), "recv");
    if (i < count) checked(send(client.get(), payload.data(), payload.size(), 0), "send");
  }
  return bytes;
}

void echo_datagrams(Row& row, std::size_t loops, std::size_t window) {
  const auto count = row.setup.pick<std::size_t>(20'000, 4000, 100);
  Contest contest{.sides = {},
                  .expected = count * sizeof(Payload),
                  .items = static_cast<double>(count),
                  .weigh = false};
  const auto add = [&](const char* name, const std::shared_ptr<Server>& server) {
    contest.sides.push_back(
        {name, [=](std::size_t) { return echoes_from(*server, count, window); }});
  };
  add("bulkhead", std::make_shared<BulkheadEcho>(loops, false));
  add("inline", std::make_shared<BulkheadEcho>(loops, true));
#ifdef SUITE_HAS_ASIO
  add("asio", std::make_shared<AsioEcho>(loops));
#endif
  const Standings standings = row.hold(contest);
  row.score(standings, {"asio"}, at_least(level), "asio");
  row.score(standings, {"inline"}, {}, "inline");
}

}  // namespace

void add_datagrams(Suite& suite) {
  suite.add("udp/many-loops", [](Row& row) { echo_datagrams(row, 32, 64); });
  suite.add("udp/one-loop", [](Row& row) { echo_datagrams(row, 1, 64); });
  suite.add("udp/round-trip", [](Row& row) { echo_datagrams(row, 1, 1); });
}

}  // namespace suite
