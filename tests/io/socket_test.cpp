#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>

#include "tests/io/support.hpp"
#include "tests/support/seccomp.hpp"

using namespace test;

namespace {

using bh::Address;

/// Makes the calling case run on each back end.
struct Network {
  explicit Network(std::size_t depth = 256) : rt(io_config(each_backend(), depth)) {}

  bh::Runtime rt;
  bh::IoPool& io = rt.io();
};

bh::Task<std::string> receive_exactly(const bh::Socket& socket, std::size_t size) {
  std::string text(size, '\0');
  text.resize(co_await socket.receive_all(bytes_of(text)));
  co_return text;
}

bh::Task<> pass_turns(std::uint64_t turns) {
  while (turns-- > 0) co_await bh::yield();
}

/// Sets the soft limit on descriptors for as long as it lives.
class DescriptorLimit {
 public:
  explicit DescriptorLimit(rlim_t limit) {
    REQUIRE(getrlimit(RLIMIT_NOFILE, &old_) == 0);
    const rlimit wanted{limit, old_.rlim_max};
    is_set_ = setrlimit(RLIMIT_NOFILE, &wanted) == 0;
  }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;
  ~DescriptorLimit() { setrlimit(RLIMIT_NOFILE, &old_); }

  explicit operator bool() const { return is_set_; }

 private:
  rlimit old_{};
  bool is_set_;
};

void check_conversation(Network& net, const Address& address) {
  CAPTURE(address);
  for (const bool try_inline : {true, false}) {
    const Link link = net.rt.run(make_link(net.io, address, {.try_inline = try_inline}));
    CHECK(link.client.peer_address() == link.server.local_address());
    CHECK(link.server.peer_address() == link.client.local_address());
    CHECK(link.client.peer_address().family() == address.family());
    CHECK(fcntl(link.client.fd(), F_GETFD) == FD_CLOEXEC);
    CHECK(fcntl(link.server.fd(), F_GETFD) == FD_CLOEXEC);

    auto question = net.rt.cpu().submit(receive_text(link.server));
    until_active(net.io, 1);
    net.rt.run(link.client.send_all("ping"));
    CHECK(question.get() == "ping");
    link.client.shutdown();
    CHECK(net.rt.run(receive_text(link.server)).empty());
    net.rt.run(link.server.send_all(""));
    net.rt.run(link.server.send_all("pong"));
    link.server.close();
    CHECK(net.rt.run(receive_exactly(link.client, 64)) == "pong");
  }
  check_balanced(net.io.stats());
}

}  // namespace

TEST_CASE("addresses print as they parse, and bad ones are refused with the reason") {
  for (const char* text : {"127.0.0.1:80", "0.0.0.0:0", "[::1]:65535", "[::ffff:127.0.0.1]:1",
                           "unix:/run/a b.sock", "unix:relative", "unix:@abstract"}) {
    CHECK(Address::parse(text).to_string() == text);
  }
  CHECK(Address::parse("[::1]:80") == Address::ip("::1", 80));
  CHECK(Address::parse("[::1]:80").port() == 80);
  CHECK(Address::parse("127.3.0.1:1").is_loopback());
  CHECK(Address::parse("[::ffff:127.0.0.1]:1").is_loopback());
  CHECK_FALSE(Address::parse("0.0.0.0:1").is_loopback());
  CHECK_FALSE(Address::parse("[::]:1").is_loopback());
  for (const char* text : {"", "80", ":80", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536",
                           "127.0.0.1:-1", "127.0.0.1:8x", "127.1:80", "0127.0.0.1:80", "::1:80",
                           "[::1]", "[127.0.0.1]:80", "[:::]:80", "[:80", "unix:"}) {
    CAPTURE(std::string(text));
    CHECK_THROWS_AS(Address::parse(text), std::invalid_argument);
  }
  CHECK_THROWS_WITH(Address::parse("localhost:80"), doctest::Contains("resolve"));
  CHECK_THROWS_WITH(Address::local(std::string(108, 'a')), doctest::Contains("107"));
  CHECK_THROWS_AS(Address::local(std::string("a\0b", 3)), std::invalid_argument);
  CHECK_THROWS_AS(Address::ip(std::string("127.0.0.1\0x", 11), 1), std::invalid_argument);
}

TEST_CASE("a lookup runs on its blocking pool, and a pool that hangs does not hold the caller") {
  bh::Runtime rt({.cpu = {{.workers = 1}}, .io = {}, .blocking = {{.max_threads = 1}}});
  CHECK(bh::resolve(rt.blocking(), "127.0.0.1", 80).get() ==
        std::vector{Address::parse("127.0.0.1:80")});
  CHECK_THROWS_AS(bh::resolve(rt.blocking(), "", 80).get(), bh::ResolveError);
  {
    const Blocker hung(rt.blocking());
    const auto look_up = [&] { return bh::resolve(rt.blocking(), "127.0.0.1", 80); };
    CHECK_THROWS_AS(rt.run(bh::with_timeout(1ms, look_up)), bh::TimedOut);
  }
  if (contents_of("/etc/hosts").find("localhost") == std::string::npos) {
    return skip("/etc/hosts does not name localhost");
  }
  const std::vector<Address> found = bh::resolve(rt.blocking(), "localhost", 80).get();
  CHECK((!found.empty() && std::ranges::all_of(found, &Address::is_loopback)));
}

TEST_CASE("IPv4 and Unix sockets carry a conversation, and a half-close") {
  const Folder folder;
  Network net;
  check_conversation(net, any_port());
  check_conversation(net, Address::local(folder / "socket"));
  check_conversation(net, Address::local('@' + folder.path()));
}

TEST_CASE("IPv6 sockets carry a conversation") {
  Network net;
  if (contents_of("/proc/net/if_inet6").find(std::string(31, '0') + '1') == std::string::npos) {
    return skip("there is no IPv6 loopback here");
  }
  check_conversation(net, Address::parse("[::1]:0"));
}

TEST_CASE("8 MiB pass exactly through tiny socket buffers, whole or in thousands of parts") {
  const std::string data = random_bytes(std::size_t{8} << 20);
  std::mt19937_64 random(seed());
  std::vector<std::span<const std::byte>> parts(2000);  // More empty ones than a call takes.
  for (auto rest = std::as_bytes(std::span(data)); !rest.empty();) {
    parts.push_back(rest.first(std::min<std::size_t>(rest.size(), random() % 3000)));
    rest = rest.subspan(parts.back().size());
  }
  const Folder folder;
  Network net(1);
  for (const Address& address : {any_port(), Address::local(folder / "socket")}) {
    const Link link = net.rt.run(make_link(net.io, address, {.send_buffer = 1 << 15}));
    const auto arrives = [&](auto sending) {
      auto both = bh::when_all(std::move(sending), receive_exactly(link.server, data.size()));
      return std::get<1>(net.rt.run(std::move(both))) == data;
    };
    CHECK(arrives(link.client.send_all(data)));
    CHECK(arrives(link.client.send_vectored(parts)));
  }
  CHECK(net.io.stats().bytes_written == 4 * data.size());
  CHECK(net.io.stats().bytes_read == 4 * data.size());
}

TEST_CASE("a send that is stopped says how many bytes the peer will get") {
  const std::string data = random_bytes(std::size_t{1} << 20);
  const Folder folder;
  Network net;
  const Link link =
      net.rt.run(make_link(net.io, Address::local(folder / "socket"), {.send_buffer = 1}));
  auto sending = net.rt.cpu().submit([&]() -> bh::Task<std::size_t> {
    try {
      co_await link.client.send_all(data);
    } catch (const bh::Cancelled& stop) {
      co_return stop.bytes_done();
    }
    co_return 0;
  });
  std::string got = net.rt.run(receive_exactly(link.server, 10'000));
  sending.cancel();
  const std::size_t sent = sending.get();
  link.client.close();
  got += net.rt.run(receive_exactly(link.server, data.size()));
  CHECK((got == data.substr(0, sent)));
}

TEST_CASE("socket errors name the call and the address, and raise no SIGPIPE") {
  const Folder folder;
  Network net;
  const bh::Listener listener = net.rt.run(net.io.listen(any_port()));
  const bh::IoError taken = error_of(net.rt, net.io.listen(listener.local_address()));
  CHECK(taken.code().value() == EADDRINUSE);
  CHECK(mentions(taken, "listen on \"" + listener.local_address().to_string()));

  // The port stays bound to the accepted end, and nothing listens on it.
  const Link held = net.rt.run(make_link(net.io));
  const Address deaf = held.server.local_address();
  CHECK(error_of(net.rt, net.io.connect(deaf)).code().value() == ECONNREFUSED);
  const Address missing = Address::local(folder / "missing");
  CHECK(error_of(net.rt, net.io.connect(std::vector{missing, deaf})).code().value() == ENOENT);
  CHECK(net.rt.run(net.io.connect(std::vector{deaf, listener.local_address()})).peer_address() ==
        listener.local_address());

  for (const bool try_inline : {true, false}) {
    const Link link =
        net.rt.run(make_link(net.io, Address::local(folder / "s"), {.try_inline = try_inline}));
    link.server.close();
    CHECK(error_of(net.rt, link.client.send_all("a")).code().value() == EPIPE);
    const auto part = std::as_bytes(std::span(folder.path()));
    CHECK(error_of(net.rt, link.client.send_vectored({part, part})).code().value() == EPIPE);
  }
  CHECK_THROWS_AS(static_cast<void>(held.client.receive({})), bh::UsageError);
  CHECK_THROWS_AS(static_cast<void>(bh::Socket().send_all("a")), bh::UsageError);
  CHECK_THROWS_AS(net.rt.run(net.io.connect(Address())), bh::UsageError);
}

TEST_CASE("a Unix listener replaces an abandoned socket, and no other file") {
  const Folder folder;
  Network net;
  const Address address = Address::local(folder / "socket");
  net.rt.run(net.io.listen(address)).close();
  const bh::Listener second = net.rt.run(net.io.listen(address));
  CHECK(error_of(net.rt, net.io.listen(address)).code().value() == EADDRINUSE);
  const Address file = Address::local(folder.file("data", "kept"));
  CHECK(error_of(net.rt, net.io.listen(file)).code().value() == EADDRINUSE);
  CHECK(contents_of(folder / "data") == "kept");
}

TEST_CASE("options reach both ends of a connection") {
  Network net;
  const Link link =
      net.rt.run(make_link(net.io, any_port(), {.keep_alive = 90s, .receive_buffer = 20'000}));
  for (const bh::Socket* end : {&link.client, &link.server}) {
    CHECK(end->option(IPPROTO_TCP, TCP_NODELAY) == 1);
    CHECK(end->option(SOL_SOCKET, SO_KEEPALIVE) == 1);
    CHECK(end->option(IPPROTO_TCP, TCP_KEEPIDLE) == 90);
    CHECK(end->option(SOL_SOCKET, SO_RCVBUF) == 40'000);  // The kernel doubles it.
    end->set_option(IPPROTO_TCP, TCP_NODELAY, 0);
    CHECK(end->option(IPPROTO_TCP, TCP_NODELAY) == 0);
  }
  const bh::Listener first = net.rt.run(net.io.listen(any_port(), {.reuse_port = true}));
  CHECK(net.rt.run(net.io.listen(first.local_address(), {.reuse_port = true})).fd() >= 0);
}

TEST_CASE("deadlines end accept, receive and a connect to a full listener") {
  const Folder folder;
  Network net;
  for (const Address& address : {any_port(), Address::local(folder / "socket")}) {
    const bh::Listener listener = net.rt.run(net.io.listen(address, {.backlog = 0}));
    CHECK_THROWS_AS(net.rt.run(bh::with_timeout(1ms, listener.accept())), bh::TimedOut);
    const bh::Socket queued = net.rt.run(net.io.connect(listener.local_address()));
    CHECK_THROWS_AS(net.rt.run(bh::with_timeout(1ms, receive_text(queued))), bh::TimedOut);
    CHECK_THROWS_AS(net.rt.run(bh::with_timeout(5ms, net.io.connect(listener.local_address()))),
                    bh::TimedOut);
  }
}

TEST_CASE("closing a socket from another thread ends its pending operations") {
  const std::string flood(std::size_t{8} << 20, 'x');
  Network net;
  const std::size_t descriptors = open_descriptors();
  const bh::Listener listener = net.rt.run(net.io.listen(any_port()));
  Link link = net.rt.run(link_to(net.io, listener, {.send_buffer = 1}));
  auto accepting = net.rt.cpu().submit(listener.accept());
  auto receiving = net.rt.cpu().submit(receive_text(link.client));
  auto sending = net.rt.cpu().submit(link.client.send_all(flood));
  until_active(net.io, 3);
  listener.close();
  link.client.close();
  CHECK_THROWS_WITH_AS(accepting.get(), doctest::Contains("socket was closed"), bh::Cancelled);
  CHECK_THROWS_AS(receiving.get(), bh::Cancelled);
  CHECK_THROWS_AS(sending.get(), bh::Cancelled);
  CHECK_THROWS_AS(net.rt.run(link.client.send_all("late")), bh::Cancelled);
  CHECK_FALSE(link.client);
  link.server = {};
  CHECK(open_descriptors() == descriptors);
}

TEST_CASE("a receive that races a close never reads from the next owner of the number") {
  const Folder folder;
  Network net;
  const bh::Listener listener = net.rt.run(net.io.listen(Address::local('@' + folder.path())));
  std::mt19937_64 random(seed());
  for (int round = 0; round < 500; ++round) {
    const Link old = net.rt.run(link_to(net.io, listener, {.try_inline = round % 2 == 0}));
    auto receiving = net.rt.cpu().submit(receive_text(old.client));
    for (auto turns = random() % 4; turns > 0; --turns) std::this_thread::yield();
    old.client.close();
    Channel next(Channel::socket);
    REQUIRE(write(next.out, "x", 1) == 1);
    REQUIRE_THROWS_AS(receiving.get(), bh::Cancelled);
    char byte = 0;
    REQUIRE(recv(next.in, &byte, 1, MSG_DONTWAIT) == 1);
  }
}

TEST_CASE("a cancel that races accept or receive loses no connection, byte or descriptor" *
          doctest::timeout(300)) {
  const Folder folder;
  Network net;
  const std::size_t descriptors = open_descriptors();
  std::mt19937_64 random(seed());
  net.rt.run([&]() -> bh::Task<> {
    const Address address = Address::local('@' + folder.path());
    const bh::Listener listener = co_await net.io.listen(address);
    for (int round = 0; round < 5000; ++round) {
      bh::Socket client;
      auto accepted = co_await bh::when_any(listener.accept(), [&]() -> bh::Task<> {
        co_await pass_turns(random() % 8);
        client = co_await bh::shield(1h, net.io.connect(address));
      });
      auto& early = std::get<0>(accepted.results);
      bh::Socket server;
      if (early.ok()) server = std::move(early).value();
      if (!server) server = co_await listener.accept();

      const auto received = co_await bh::when_any(receive_text(server), [&]() -> bh::Task<> {
        co_await pass_turns(random() % 8);
        co_await bh::shield(1h, client.send_all("x"));
      });
      client.close();
      const std::string rest = co_await receive_text(server);
      REQUIRE(std::get<0>(received.results).value_or("") + rest == "x");
    }
  });
  CHECK(open_descriptors() == descriptors);
}

TEST_CASE("without a free descriptor accept sleeps, and then takes the connection") {
  const auto clock = std::make_shared<bh::ManualClock>();
  std::atomic<int> warnings = 0;
  bh::Config config = io_config(each_backend());
  config.clock = clock;
  config.log = [&](std::string_view line) { warnings += line.find("accept on") < line.size(); };
  bh::Runtime rt(config);
  const bh::Listener listener = rt.run(rt.io().listen(any_port()));
  const bh::Socket client = rt.run(rt.io().connect(listener.local_address()));
  const std::uint64_t before = rt.io().stats().submitted;
  bh::Future<bh::Socket> accepting;
  {
    const DescriptorLimit none(0);
    accepting = rt.cpu().submit(listener.accept());
    clock->wait_for_timers(1);
    clock->advance(1s);
    clock->wait_for_timers(1);
  }
  CHECK(rt.io().stats().submitted == before + 2);
  clock->advance(1s);
  CHECK(accepting.get().peer_address() == client.local_address());
  CHECK(warnings == 1);
}

TEST_CASE("a job whose sends never wait still gives turns, and sees its stop") {
  bh::Runtime rt({.cpu = {{.workers = 1}}, .io = {{.backend = each_backend()}}});
  const Link link = rt.run(make_link(rt.io(), any_port(), {.try_inline = true}));
  std::latch started(1);
  auto endless = rt.cpu().submit([&]() -> bh::Task<> {
    started.count_down();
    for (;;) co_await link.client.send_all("");
  });
  started.wait();
  rt.run([&] { endless.cancel(); });
  CHECK_THROWS_AS(endless.get(), bh::Cancelled);
}

TEST_CASE("waiting sockets move over in a reconfigure, and a shutdown cancels each once") {
  Link link;
  bh::Listener listener;
  {
    Network net;
    listener = net.rt.run(net.io.listen(any_port()));
    link = net.rt.run(link_to(net.io, listener, {}));
    auto moved = net.rt.cpu().submit(receive_text(link.server));
    auto accepting = net.rt.cpu().submit(listener.accept());
    auto receiving = net.rt.cpu().submit(receive_text(link.client));
    until_active(net.io, 3);
    bh::IoPoolConfig config = net.io.config();
    config.threads = 2;
    net.io.reconfigure(config);
    net.rt.run(link.client.send_all("still here"));
    CHECK(moved.get() == "still here");
    net.rt.shutdown_now();
    CHECK(accepting.result().status() == bh::Status::cancelled);
    CHECK(receiving.result().status() == bh::Status::cancelled);
    net.io.wait_idle();
    CHECK(net.io.stats().cancelled == 2);
  }
  bh::Runtime other(workers(1));
  CHECK_THROWS_AS(other.run(link.client.send_all("late")), bh::Rejected);
}

TEST_CASE("10,000 idle connections leave files and new connections served" *
          doctest::timeout(300)) {
  constexpr std::size_t connections = 10'000;
  const DescriptorLimit enough(connections + 200);
  if (!enough) return skip("the hard limit on descriptors is below 10,200");
  const Folder folder;
  bh::Runtime rt({.io = {{.backend = each_backend()}}});
  bh::IoPool& io = rt.io();
  const bh::Listener listener = rt.run(io.listen(any_port()));
  // Both ends of each link wait.
  std::vector<Link> links(connections / 2);
  rt.run([&]() -> bh::Task<> {
    for (Link& link : links) link = co_await link_to(io, listener, {});
  });
  std::vector<bh::Future<std::string>> waiting;
  for (const Link& link : links) {
    waiting.push_back(rt.cpu().submit(receive_text(link.client)));
    waiting.push_back(rt.cpu().submit(receive_text(link.server)));
  }
  until_active(io, connections);
  CHECK(io.stats().queued == 0);

  CHECK(rt.run(read_file(io, folder.file("a", "contents"))) == "contents");
  const Link fresh = rt.run(link_to(io, listener, {}));
  const auto talk = rt.run(bh::when_all(receive_text(fresh.server), fresh.client.send_all("new")));
  CHECK(std::get<0>(talk) == "new");

  // Half get their data, and the rest are closed, each all at once.
  rt.run([&]() -> bh::Task<> {
    for (const Link& link : links) co_await link.server.send_all("wake");
  });
  for (std::size_t i = 0; i < connections; i += 2) REQUIRE(waiting[i].get() == "wake");
  for (const Link& link : links) link.server.close();
  for (std::size_t i = 1; i < connections; i += 2) REQUIRE_FALSE(waiting[i].result().ok());
}

TEST_CASE("the log says once that the kernel has cut a socket's buffer") {
  std::vector<std::string> lines;
  bh::Config config = io_config(each_backend());
  config.log = [&](std::string_view line) { lines.emplace_back(line); };
  bh::Runtime rt(config);
  rt.run(make_link(rt.io(), any_port(), {.send_buffer = 8192, .receive_buffer = 8192}));
  CHECK(lines.empty());
  // No setting of the system allows this much.
  rt.run(make_link(rt.io(), any_port(), {.send_buffer = INT_MAX, .receive_buffer = INT_MAX}));
  REQUIRE(lines.size() == 2);
  CHECK(lines[0].find("net.core.wmem_max") != std::string::npos);
  CHECK(lines[1].find("net.core.rmem_max") != std::string::npos);
}

TEST_CASE("the port of a server that was killed in accept is free once it has been reaped") {
  const bh::IoBackend backend = each_backend();
  for (int round = 0; round < 5; ++round) {
    Channel report;
    const int status = status_of_child([&] {
      bh::Runtime rt(io_config(backend));
      const bh::Listener listener = rt.run(rt.io().listen(any_port()));
      report.put(listener.local_address().to_string());
      const auto accepting = rt.cpu().submit(listener.accept());
      until_active(rt.io(), 1);
      kill(getpid(), SIGKILL);
    });
    REQUIRE(WIFSIGNALED(status));
    // Plain calls, since a ring would be gone by the time that a runtime had started.
    const Address address = Address::parse(report.rest());
    const int successor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(bind(successor, address.native(), address.native_size()) == 0);
    close(successor);
  }
}

TEST_CASE("accept outwaits the errors that the kernel passes on from a dead connection") {
  const bh::IoBackend backend = each_backend();
  for (const int error : {ECONNABORTED, EOPNOTSUPP}) {
    with_denied({"accept4"}, error, [&] {
      bh::Runtime rt(io_config(backend));
      const bh::Listener listener = rt.run(rt.io().listen(any_port()));
      const bh::Socket client = rt.run(rt.io().connect(listener.local_address()));
      const std::uint64_t calls_before = calls_made(rt);
      auto accepting = rt.cpu().submit(listener.accept());
      until([&] { return accepting.ready() || calls_made(rt) > calls_before + 10; });
      accepting.cancel();
      CHECK(accepting.result().status() == bh::Status::cancelled);
    });
  }
}
