#include <set>

#include "tests/io/support.hpp"

namespace {

using namespace test;

bh::Task<std::string> next_datagram(const bh::DatagramSocket& socket) {
  std::string text(64, ' ');
  text.resize((co_await socket.receive_from(text)).size);
  co_return text;
}

TEST_CASE("datagrams keep their bounds and name their sender") {
  const Folder folder;
  bh::Runtime rt{io_config(each_backend())};
  for (const bool is_local : {false, true}) {
    const auto bind = [&](const char* name) {
      return rt.run(rt.io().bind(is_local ? bh::Address::local(folder / name) : any_port()));
    };
    const bh::DatagramSocket one = bind("one");
    const bh::DatagramSocket other = rt.io().adopt_datagram(bind("other").release());
    for (const char* text : {"first", "", "much too long", "last"}) {
      rt.run(one.send_to(text, other.local_address()));
    }
    std::array<char, 8> buffer{};
    const auto [size, from] = rt.run(other.receive_from(buffer));
    CHECK(std::string_view(buffer.data(), size) == "first");
    CHECK(from == one.local_address());
    CHECK(rt.run(other.receive_from(buffer)).size == 0);
    const bh::IoError cut = error_of(rt, other.receive_from(buffer));
    CHECK(cut.code().value() == EMSGSIZE);
    CHECK(mentions(cut, "13 bytes from"));
    CHECK(rt.run(next_datagram(other)) == "last");
  }
}

TEST_CASE("each datagram goes to one of many receivers, and stops lose none") {
  bh::Runtime rt{io_config(each_backend())};
  const bh::DatagramSocket socket = rt.run(rt.io().bind(any_port()));
  std::mt19937_64 random(seed());
  std::vector<bh::Future<std::string>> receivers(40);
  for (auto& receiver : receivers) receiver = rt.cpu().submit(next_datagram(socket));
  until_active(rt.io(), receivers.size());
  for (std::size_t i = 0; i < receivers.size(); ++i) {
    rt.run(socket.send_to(std::to_string(i), socket.local_address()));
    receivers[random() % receivers.size()].cancel();
  }
  std::set<std::string> seen;
  std::size_t stopped = 0;
  for (auto& receiver : receivers) {
    if (const auto result = receiver.result()) {
      seen.insert(result.value());
    } else {
      ++stopped;
    }
  }
  for (; stopped > 0; --stopped) seen.insert(rt.run(next_datagram(socket)));
  CHECK(seen.size() == receivers.size());

  auto pending = rt.cpu().submit(next_datagram(socket));
  socket.close();
  CHECK_THROWS_AS(pending.get(), bh::Cancelled);
}

TEST_CASE("a port in use and a datagram that is too long are errors that name the address") {
  bh::Runtime rt{io_config(each_backend())};
  const bh::DatagramSocket socket = rt.run(rt.io().bind(any_port()));
  const bh::Address address = socket.local_address();
  CHECK(mentions(error_of(rt, rt.io().bind(address)), "bind \"" + address.to_string()));
  const std::string huge(70'000, 'x');
  CHECK(mentions(error_of(rt, socket.send_to(huge, address)), "to \"" + address.to_string()));
}

TEST_CASE("a send to a Unix socket that is full waits for room") {
  const Folder folder;
  bh::Runtime rt{io_config(each_backend())};
  const bh::DatagramSocket slow = rt.run(rt.io().bind(bh::Address::local(folder / "slow")));
  const bh::DatagramSocket quick =
      rt.run(rt.io().bind(bh::Address::local(folder / "quick"), {.send_buffer = 4096}));
  auto sending = rt.cpu().submit([&]() -> bh::Task<> {
    const std::string text = "x";
    for (int i = 0; i < 30; ++i) co_await quick.send_to(text, slow.local_address());
  });
  until([&] { return rt.io().stats().failed != 0; });
  for (int i = 0; i < 30; ++i) CHECK(rt.run(next_datagram(slow)) == "x");
  sending.get();
}

}  // namespace
