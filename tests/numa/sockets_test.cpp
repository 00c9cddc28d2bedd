// How connections spread over the rings and nodes of a described machine.

#include <array>
#include <set>

#include "tests/numa/support.hpp"

namespace {

/// Where the connections of one accept loop were served.
struct Spread {
  std::multiset<int> nodes_of_rings;  ///< Of each ring that received.
  std::set<int> nodes_of_readers;
};

Spread accept_from_one_loop(const bh::JobOptions& options) {
  constexpr int connections = 64;
  bh::Runtime server({.io_cores = 2,
                      .machine = std::make_shared<bh::Machine>(
                          bh::Machine::from_description("pack:2 numa:1 core:6 pu:1"))});
  const bh::Listener listener = server.run(server.io().listen(bh::Address::ip("127.0.0.1", 0)));

  bh::Runtime clients;
  for (int i = 0; i < connections; ++i) {
    const bh::Socket socket = clients.run(clients.io().connect(listener.local_address()));
    clients.run(socket.send_all("x"));
  }

  Spread spread;
  const auto accept_all = [&]() -> bh::Task<> {
    for (int i = 0; i < connections; ++i) {
      const bh::Socket socket = co_await listener.accept();
      std::array<std::byte, 1> byte{};
      co_await socket.receive(byte);
      spread.nodes_of_readers.insert(bh::this_task::node());
    }
  };
  server.run(accept_all, options);
  const bh::Metrics metrics = server.metrics();
  for (const bh::RingMetrics& ring : metrics.pool("io").rings) {
    if (ring.bytes_read != 0) spread.nodes_of_rings.insert(ring.node);
  }
  return spread;
}

TEST_CASE("the connections of one accept loop spread over every ring and node") {
  const Spread spread = accept_from_one_loop({});
  CHECK(spread.nodes_of_rings == std::multiset{0, 0, 1, 1});
  CHECK(spread.nodes_of_readers == std::set{0, 1});
}

TEST_CASE("a strict job's connections stay on its node") {
  const Spread spread = accept_from_one_loop(test::only_on(1));
  CHECK(spread.nodes_of_rings == std::multiset{1, 1});
  CHECK(spread.nodes_of_readers == std::set{1});
}

}  // namespace
