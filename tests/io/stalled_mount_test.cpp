// Run by `on-fuse`, which puts the temporary folder on a FUSE mount and names its daemon.

#include <csignal>
#include <cstdlib>

#include "tests/io/support.hpp"

using namespace test;

namespace {

/// While it lives, the mount answers nothing.
class Stall {
 public:
  Stall() {
    REQUIRE(kill(daemon_, SIGSTOP) == 0);
    const std::string threads = "/proc/" + std::to_string(daemon_) + "/task";
    for (const auto& thread : std::filesystem::directory_iterator(threads)) {
      until([&] {
        const std::string status = contents_of(thread.path() / "status");
        return status.empty() || status.find("State:\tT") != std::string::npos;
      });
    }
  }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall() { kill(daemon_, SIGCONT); }

 private:
  static pid_t find_daemon() {
    const char* number = std::getenv("FUSE_DAEMON");
    if (number == nullptr) throw std::logic_error("run this program through tests/io/on-fuse");
    return std::stoi(number);
  }

  pid_t daemon_ = find_daemon();
};

}  // namespace

TEST_CASE("no operation on a stalled mount holds up a socket, a pipe or another file") {
  const Folder folder;
  const std::string path = folder.file("a", std::string(100, 'x'));
  bh::Runtime rt(io_config(each_backend()));
  bh::IoPool& io = rt.io();
  const Link link = rt.run(make_link(io));
  const Channel pipe;
  const bh::File file = rt.run(io.open(path, {.write = true}));
  const bh::File log = rt.run(io.open(path, {.append = true}));
  std::string buffer(4, '\0');

  const auto check = [&](auto work) {
    decltype(rt.cpu().submit(std::move(work))) stalled;
    {
      const Stall stall;
      const std::uint64_t before = calls_made(rt);
      stalled = rt.cpu().submit(std::move(work));
      until([&] { return calls_made(rt) > before; });
      check_round_trip(rt, link);
      rt.run(io.write_all(pipe.in, "piped"));
      CHECK(rt.run(read_text(io, pipe.out)) == "piped");
      CHECK(rt.run(read_file(io, "/proc/self/exe", 4)) == "\177ELF");
    }
    CHECK(stalled.result().ok());
  };
  check(io.open(path));
  check(file.read(bytes_of(buffer), 0));
  check(file.write("text", 0));
  check(log.write("text", 0));
  check(io.write_all(file.fd(), "text"));
  check(io.read_some(file.fd(), bytes_of(buffer)));
  check(file.sync());
  check(file.resize(50));
  check(io.make_directory(folder / "d"));
  check(file.close());
}

TEST_CASE("read_some holds up no socket while the user's own thread is stalled at the position") {
  const Folder folder;
  const std::string path = folder.file("a", "abcdefgh");
  bh::Runtime rt(io_config(each_backend()));
  const Link link = rt.run(make_link(rt.io()));
  const bh::File file = rt.run(rt.io().open(path));
  std::string first(4, '\0');
  std::atomic<pid_t> reader{0};
  std::jthread own;
  bh::Future<std::string> second;
  {
    const Stall stall;
    own = std::jthread([&] {
      reader = gettid();
      CHECK(read(file.fd(), first.data(), first.size()) == 4);
    });
    until([&] {
      const std::string status = "/proc/self/task/" + std::to_string(reader) + "/status";
      const std::string text = contents_of(status);
      return text.find("State:\tS") != std::string::npos ||
             text.find("State:\tD") != std::string::npos;
    });
    const std::uint64_t before = calls_made(rt);
    second = rt.cpu().submit(read_text(rt.io(), file.fd()));
    until([&] { return calls_made(rt) > before; });
    check_round_trip(rt, link);
  }
  own.join();
  const std::string rest = second.get();
  CHECK((first + rest == "abcdefgh"));
}
