// Bytes through a child's pipes, beside Asio. Each side starts `cat` itself.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#ifdef SUITE_HAS_ASIO
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/write.hpp>
#endif

#include "bench/suite/system.hpp"
#include "bench/suite/teams.hpp"

namespace suite {
namespace {

/// Every side answers with the number of bytes that came back.
struct Piping {
  std::string message;
  std::size_t count;
  bool awaits_each;  ///< Otherwise it writes and reads at once.
};

bh::Task<Answer> pipe_with_bulkhead(const Piping& piping, bh::IoPool& io) {
  std::vector<std::string> command{"cat"};
  const bh::ProcessOptions options{.input = bh::Stdio::pipe, .output = bh::Stdio::pipe};
  const bh::Process child = co_await io.spawn(std::move(command), options);
  std::string buffer(piping.message.size(), ' ');
  Answer bytes = 0;
  const auto write = [&]() -> bh::Task<> {
    for (std::size_t i = 0; i < piping.count; ++i) {
      co_await child.input().write_all(piping.message);
      if (piping.awaits_each) bytes += co_await child.output().read_some(buffer);
    }
    co_await child.input().close();
  };
  const auto read = [&]() -> bh::Task<> {
    for (bool goes_on = !piping.awaits_each; goes_on;) {
      const std::size_t got = co_await child.output().read_some(buffer);
      bytes += got;
      goes_on = got != 0;
    }
  };
  co_await bh::when_all(write, read);
  co_await child.wait();
  co_return bytes;
}

#ifdef SUITE_HAS_ASIO
class AsioPipes {
 public:
  explicit AsioPipes(const Piping& piping) : piping_(piping), buffer_(piping.message.size(), ' ') {}

  Answer run() {
    const pid_t child = start_cat();
    write();
    if (!piping_.awaits_each) read();
    context_.run();
    waitpid(child, nullptr, 0);
    return bytes_;
  }

 private:
  pid_t start_cat() {
    std::array<int, 2> to{};
    std::array<int, 2> from{};
    checked(pipe2(to.data(), O_CLOEXEC), "pipe");
    checked(pipe2(from.data(), O_CLOEXEC), "pipe");
    const std::array childs{OwnedFd(to[0]), OwnedFd(from[1])};
    input_.assign(to[1]);
    output_.assign(from[0]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int stream : {0, 1})
      posix_spawn_file_actions_adddup2(&actions, childs[stream].get(), stream);
    std::string program = "cat";
    const std::array<char*, 2> words{program.data(), nullptr};
    pid_t child = 0;
    const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    require(error == 0, "cannot start cat");
    return child;
  }

  void write() {
    if (written_++ == piping_.count) return input_.close();
    asio::async_write(input_, asio::buffer(piping_.message),
                      [this](std::error_code error, std::size_t /*size*/) {
                        if (!error) piping_.awaits_each ? read() : write();
                      });
  }

  void read() {
    output_.async_read_some(asio::buffer(buffer_), [this](std::error_code error, std::size_t got) {
      bytes_ += got;
      if (!error) piping_.awaits_each ? write() : read();
    });
  }

  const Piping& piping_;
  std::string buffer_;
  std::size_t written_ = 0;
  Answer bytes_ = 0;
  asio::io_context context_{1};
  asio::posix::stream_descriptor input_{context_};
  asio::posix::stream_descriptor output_{context_};
};
#endif

void through_cat(Row& row, const Piping& piping) {
  if (!is_installed("cat")) return row.skip("cat is not installed");
  Contest contest{.sides = {},
                  .expected = piping.count * piping.message.size(),
                  .items = static_cast<double>(piping.count),
                  .weigh = false};
  add_side<Bulkhead>(contest.sides, two_workers, [&](Bulkhead& team, std::size_t) {
    return team.cpu.run(pipe_with_bulkhead(piping, team.runtime.io()));
  });
#ifdef SUITE_HAS_ASIO
  contest.sides.push_back({"asio", [&](std::size_t) { return AsioPipes(piping).run(); }});
#endif
  row.score(row.hold(contest), {"asio"}, at_least(level));
}

}  // namespace

void add_pipes(Suite& suite) {
  suite.add("pipes/bulk", [](Row& row) {
    through_cat(row,
                {std::string(64 << 10, 'x'), row.setup.pick<std::size_t>(4000, 500, 10), false});
  });
  suite.add("pipes/round-trip", [](Row& row) {
    through_cat(row, {std::string(64, 'x'), row.setup.pick<std::size_t>(5000, 1000, 10), true});
  });
  suite.add("pipes/start", [](Row& row) { through_cat(row, {"x", 1, true}); });
}

}  // namespace suite
