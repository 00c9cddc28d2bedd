#include <poll.h>
#include <sys/eventfd.h>
#include <termios.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "tests/io/support.hpp"

using namespace test;

namespace {

bh::Task<std::string> read_to_end(bh::IoPool& io, int fd) {
  for (std::string all;;) {
    const std::string part = co_await read_text(io, fd, 1 << 16);
    if (part.empty()) co_return all;
    all += part;
  }
}

bh::Task<> write_and_shut(bh::IoPool& io, Channel& channel, const std::string& data) {
  co_await io.write_all(channel.in, data);
  Channel::shut(channel.in);
}

bh::Task<> dawdle(std::uint64_t turns) {
  while (turns-- > 0) co_await bh::yield();
}

/// A pseudo-terminal that changes no byte. Both ends are -1 if the system has none.
struct Terminal {
  Terminal() {
    if (master < 0) return;
    std::array<char, 64> name{};
    REQUIRE(unlockpt(master) == 0);
    REQUIRE(ptsname_r(master, name.data(), name.size()) == 0);
    slave = open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC);
    termios raw{};
    REQUIRE(tcgetattr(slave, &raw) == 0);
    cfmakeraw(&raw);
    REQUIRE(tcsetattr(slave, TCSANOW, &raw) == 0);
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() {
    Channel::shut(slave);
    Channel::shut(master);
  }

  int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  int slave = -1;
};

}  // namespace

TEST_CASE("8 MiB pass exactly through tiny buffers, on one slot of depth") {
  const std::string data = random_bytes(std::size_t{8} << 20);
  bh::Runtime rt(io_config(each_backend(), 1));
  for (const Channel::Kind kind : channel_kinds) {
    Channel channel(kind);
    const auto [nothing, got] = rt.run(
        bh::when_all(write_and_shut(rt.io(), channel, data), read_to_end(rt.io(), channel.out)));
    CHECK((got == data));
    CHECK((fcntl(channel.out, F_GETFL) & O_NONBLOCK) == 0);
  }
}

TEST_CASE("streams work on regular files, eventfds, terminals and non-blocking descriptors") {
  const Folder folder;
  bh::Runtime rt(io_config(each_backend()));
  bh::IoPool& io = rt.io();

  const std::string data = random_bytes(300'000);
  const bh::File file = rt.run(io.open(folder / "a", {.create = true}));
  rt.run(io.write_all(file.fd(), "head"));
  rt.run(io.write_all(file.fd(), data));
  rt.run(io.write_all(file.fd(), ""));
  rt.run(file.sync());
  posix_fadvise(file.fd(), 0, 0, POSIX_FADV_DONTNEED);
  REQUIRE(lseek(file.fd(), 0, SEEK_SET) == 0);
  CHECK((rt.run(read_to_end(io, file.fd())) == "head" + data));

  const int event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  auto count = rt.cpu().submit(read_text(io, event));
  until_active(io, 1);
  REQUIRE(eventfd_write(event, 1) == 0);
  CHECK(count.get().size() == 8);
  close(event);

  const Terminal terminal;
  if (terminal.master < 0) return skip("there are no pseudo-terminals here");
  auto line = rt.cpu().submit(read_text(io, terminal.slave));
  until_active(io, 1);
  rt.run(io.write_all(terminal.master, "typed\n"));
  CHECK(line.get() == "typed\n");
}

TEST_CASE("idle reads hold no slot of depth, so the writes that feed them get through") {
  bh::Runtime rt(io_config(each_backend(), 8));
  bh::IoPool& io = rt.io();
  std::deque<Channel> channels;
  std::vector<bh::Future<std::string>> reads;
  reads.reserve(100);
  for (std::size_t i = 0; i < 100; ++i) {
    reads.push_back(
        rt.cpu().submit(read_text(io, channels.emplace_back(channel_kinds[i % 3]).out)));
  }
  until_active(io, 100);
  const Channel silent;
  error_of<bh::TimedOut>(rt, bh::with_timeout(1ms, read_text(io, silent.out)));
  for (std::size_t i = 0; i < 100; ++i) rt.run(io.write_all(channels[i].in, std::to_string(i)));
  for (std::size_t i = 0; i < 100; ++i) CHECK(reads[i].get() == std::to_string(i));
  check_balanced(io.stats());
}

TEST_CASE("of several readers of one descriptor, those left without data can still be stopped") {
  bh::Runtime rt(io_config(each_backend()));
  for (const Channel::Kind kind : channel_kinds) {
    const Channel channel(kind);
    std::vector<bh::Future<std::string>> reads;
    reads.reserve(5);
    for (int i = 0; i < 5; ++i)
      reads.push_back(rt.cpu().submit(read_text(rt.io(), channel.out, 1)));
    until_active(rt.io(), 5);
    channel.put("ab");
    until([&] { return std::ranges::count(reads, true, &bh::Future<std::string>::ready) == 2; });
    for (auto& read : reads) read.cancel();
    rt.cpu().wait_idle();
  }
  CHECK(rt.io().stats().ok == 6);
  CHECK(rt.io().stats().cancelled == 9);
}

TEST_CASE("a deadline ends a write, which says how many bytes were done") {
  bh::Config config = io_config(each_backend());
  const auto clock = config.clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt(config);
  const std::string data = random_bytes(std::size_t{2} << 20);
  for (const Channel::Kind kind : channel_kinds) {
    Channel channel(kind);
    auto write = rt.cpu().submit(bh::with_timeout(1s, rt.io().write_all(channel.in, data)));
    char first = 0;
    REQUIRE(read(channel.out, &first, 1) == 1);
    clock->advance(1s);
    const auto error = error_of<bh::TimedOut>(rt, std::move(write));
    CHECK((first + channel.rest() == data.substr(0, error.bytes_done())));
    CHECK(mentions(error, "write descriptor"));
  }
  CHECK(rt.io().stats().timed_out == 3);
}

TEST_CASE("a deadline cancels a read that the kernel holds, and one that waits for its slot") {
  if (!has_io_uring()) return skip("io_uring is denied here");
  bh::Config config = io_config(bh::IoBackend::io_uring, 1);
  const auto clock = config.clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt(config);
  // A file whose reads never end, as on a dead server.
  const bh::File file = rt.run(rt.io().open("/proc/self/exe"));
  Channel channel;
  REQUIRE(dup3(channel.out, file.fd(), O_CLOEXEC) == file.fd());

  std::string buffer(8, '\0');
  auto held = rt.cpu().submit(bh::with_timeout(2s, file.read(bytes_of(buffer), 0)));
  until_active(rt.io(), 1);
  auto waiting = rt.cpu().submit(bh::with_timeout(1s, rt.io().stat("/")));
  until([&] { return rt.io().stats().queued == 1 && rt.io().stats().active == 1; });
  clock->advance(1s);
  CHECK_THROWS_AS(waiting.get(), bh::TimedOut);
  CHECK(!held.ready());
  clock->advance(1s);
  CHECK_THROWS_AS(held.get(), bh::TimedOut);

  channel.put("too late");
  CHECK(rt.run(rt.io().stat("/")).type == bh::FileType::directory);
  CHECK(channel.rest() == "too late");
  CHECK(buffer == std::string(8, '\0'));
}

TEST_CASE("a cancel that races a read loses no byte") {
  bh::Runtime rt(io_config(each_backend()));
  std::mt19937_64 random(seed());
  for (const Channel::Kind kind : channel_kinds) {
    Channel channel(kind);
    std::string sent;
    std::string received;
    rt.run([&]() -> bh::Task<> {
      for (int i = 0; i < 3400; ++i) {
        const auto feed = [&, turns = random() % 32, byte = std::to_string(i)]() -> bh::Task<> {
          co_await dawdle(turns);
          if (sent.size() != received.size()) co_return;
          channel.put(byte);
          sent += byte;
        };
        auto race = co_await bh::when_any(read_text(rt.io(), channel.out), feed);
        received += std::get<0>(race.results).value_or("");
      }
    });
    CHECK((received + channel.rest() == sent));
  }
  check_balanced(rt.io().stats());
}

TEST_CASE("a cancel that races an open leaks no descriptor") {
  const Folder folder;
  const std::string path = folder.file("a");
  bh::Runtime rt(io_config(each_backend()));
  const std::size_t before = open_descriptors();
  std::mt19937_64 random(seed());
  rt.run([&]() -> bh::Task<> {
    for (int i = 0; i < 10'000; ++i) {
      // With `create` the ring hands the open to a kernel thread.
      const bh::OpenOptions options{.create = i % 2 == 0};
      static_cast<void>(co_await bh::when_any(rt.io().open(path, options), dawdle(random() % 64)));
    }
  });
  rt.io().wait_idle();
  CHECK(open_descriptors() == before);
  CHECK(rt.io().stats().failed == 0);
  check_balanced(rt.io().stats());
}

TEST_CASE("a stopped job starts no IO, but its close goes through") {
  const Folder folder;
  bh::Runtime rt(io_config(each_backend()));
  bh::File file = rt.run(rt.io().open(folder / "a", {.create = true}));
  const int fd = file.fd();
  error_of<bh::TimedOut>(rt, bh::with_timeout(0s, file.write("x", 0)));
  CHECK(contents_of(folder / "a").empty());
  rt.run(bh::with_timeout(0s, file.close()));
  CHECK(fcntl(fd, F_GETFD) == -1);
}

TEST_CASE("a write with no reader fails without SIGPIPE") {
  bh::Runtime rt(io_config(each_backend()));
  const std::string data(1 << 20, 'x');
  for (const Channel::Kind kind : channel_kinds) {
    Channel channel(kind);
    auto write = rt.cpu().submit(rt.io().write_all(channel.in, data));
    CHECK(rt.run(read_text(rt.io(), channel.out, 1)) == "x");
    Channel::shut(channel.out);
    CHECK(error_of(rt, std::move(write)).bytes_done() > 0);
    CHECK(error_of(rt, rt.io().write_all(channel.in, data)).code() == std::errc::broken_pipe);
  }
}

TEST_CASE("read_some refuses an empty buffer, whose count would look like the end") {
  bh::Runtime rt(io_config(each_backend()));
  const Channel channel;
  CHECK_THROWS_AS(static_cast<void>(rt.io().read_some(channel.out, {})), bh::UsageError);
}

TEST_CASE("streams move a file's position, with and without O_DIRECT") {
  const Folder folder;
  constexpr std::size_t block = 4096;
  const std::string data = random_bytes(16 * block);
  bh::AlignedBuffer buffer(data.size());
  bh::Runtime rt(io_config(each_backend()));
  for (const bool direct : {false, true}) {
    if (direct && !folder.supports_direct()) {
      return skip("the temporary folder does not support O_DIRECT");
    }
    const bh::File file =
        rt.run(rt.io().open(folder / "a", {.create = true, .truncate = true, .direct = direct}));
    const int fd = file.fd();
    std::memcpy(buffer.data(), data.data(), data.size());
    rt.run(rt.io().write_all(fd, buffer.span().first(block)));
    rt.run(rt.io().write_all(fd, buffer.span().subspan(block)));
    CHECK((contents_of(folder / "a") == data));
    REQUIRE(lseek(fd, 0, SEEK_SET) == 0);
    for (std::size_t at = 0; at < data.size(); at += block) {
      REQUIRE(rt.run(rt.io().read_some(fd, buffer.span().first(block))) == block);
      CHECK(std::memcmp(buffer.data(), &data[at], block) == 0);
    }
    CHECK(rt.run(rt.io().read_some(fd, buffer)) == 0);
  }
}

TEST_CASE("a write to a file, or to a FIFO that has room, takes one call") {
  const Folder folder;
  const std::string data = random_bytes(std::size_t{64} << 10);
  bh::Runtime rt(io_config(each_backend()));
  const bh::File file = rt.run(rt.io().open(folder / "a", {.create = true}));
  Channel fifo(Channel::fifo);
  for (const int fd : {file.fd(), fifo.in}) {
    const std::uint64_t before = calls_made(rt);
    rt.run(rt.io().write_all(fd, data));
    CHECK(calls_made(rt) == before + 1);
  }
  CHECK((fifo.rest() == data));
}

TEST_CASE("a paused terminal holds no thread and no socket, and its write heeds a stop") {
  const std::string data = random_bytes(std::size_t{1} << 20);
  bh::Runtime rt(io_config(each_backend(), 1));
  const Link link = rt.run(make_link(rt.io()));
  for (const bool to_master : {false, true}) {
    const Terminal terminal;
    if (terminal.master < 0) return skip("there are no pseudo-terminals here");
    pollfd reader{to_master ? terminal.slave : terminal.master, POLLIN, 0};
    auto write =
        rt.cpu().submit(rt.io().write_all(to_master ? terminal.master : terminal.slave, data));
    REQUIRE(poll(&reader, 1, -1) == 1);
    check_round_trip(rt, link);
    CHECK(rt.run(rt.io().stat("/")).type == bh::FileType::directory);  // Needs the one slot.
    write.cancel();
    const std::size_t done = error_of<bh::Cancelled>(rt, std::move(write)).bytes_done();
    std::string shown;
    while (shown.size() < done) shown += rt.run(read_text(rt.io(), reader.fd, data.size()));
    CHECK((shown == data.substr(0, done)));
  }
}

TEST_CASE("a read of a device that has a position, and nothing to give, heeds a stop") {
  bh::Runtime rt(io_config(each_backend()));
  auto opened = rt.cpu().submit(rt.io().open("/dev/kmsg")).result();
  if (!opened) return skip("the kernel's log cannot be read here");
  const bh::File& log = opened.value();
  std::string line(8192, '\0');
  for (const bool by_number : {false, true}) {
    REQUIRE(lseek(log.fd(), 0, SEEK_END) >= 0);
    const std::uint64_t before = calls_made(rt);
    auto read = rt.cpu().submit(by_number ? rt.io().read_some(log.fd(), bytes_of(line))
                                          : log.read(bytes_of(line), 0));
    until([&] { return calls_made(rt) > before; });
    read.cancel();
    read.wait_for(bh::Duration::never());
    CHECK(rt.io().stats().active == 0);
  }
}

TEST_CASE("a write reaches a device that never says that it is ready for one") {
  bh::Runtime rt(io_config(each_backend()));
  // It asks for bytes only until it is seeded. They are mixed in and count for nothing.
  auto opened = rt.cpu().submit(rt.io().open("/dev/random", {.write = true})).result();
  if (!opened) return skip("/dev/random cannot be written here");
  const std::string data(std::size_t{5} << 20, 'x');
  rt.run(opened.value().write(data, 0));
  rt.run(rt.io().write_all(opened.value().fd(), data));
  CHECK(rt.io().stats().bytes_written == 2 * data.size());
}
