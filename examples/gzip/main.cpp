// A parallel gzip. It never removes, changes or replaces a file that was there before.

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <bulkhead/bulkhead.hpp>
#include <csignal>
#include <iostream>

#include "pipeline.hpp"

namespace bh = bulkhead;

namespace {

struct Flags {
  std::vector<std::string> files;
  int level = 6;
  std::size_t workers = 0;
  bool to_stdout = false;
};

struct Interrupted {
  int signal;
};

int checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

struct stat status_of(int fd) {
  struct stat status{};
  checked(fstat(fd, &status), "stat");
  return status;
}

/// Turns the signals that ask a program to end into bytes to read. It comes before the runtime,
/// whose threads inherit the mask.
int watch_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, number);  // As under nohup.
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return checked(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

class Gzip {
 public:
  explicit Gzip(const Flags& flags)
      : flags_(flags), rt_({.cpu = {{.workers = flags.workers}}, .blocking = {}}) {}

  void compress_path(const std::string& path) {
    if (path == "-") return to_stdout(STDIN_FILENO);
    const bh::File source = rt_.run(rt_.io().open(path));
    if (source.type() != bh::FileType::regular) throw std::runtime_error("not a regular file");
    if (flags_.to_stdout) return to_stdout(source.fd());
    to_new_file(source.fd(), path + ".gz");
  }

 private:
  void to_stdout(int from) {
    if (isatty(STDOUT_FILENO) != 0) throw std::runtime_error("will not write gzip to a terminal");
    const struct stat in = status_of(from), out = status_of(STDOUT_FILENO);
    if (S_ISREG(in.st_mode) && in.st_dev == out.st_dev && in.st_ino == out.st_ino) {
      throw std::runtime_error("the input is also the output");
    }
    transfer(from, STDOUT_FILENO);
  }

  void to_new_file(int from, const std::string& path) {
    bh::File target = rt_.run(rt_.io().open(path, {.exclusive = true, .permissions = 0600}));
    try {
      transfer(from, target.fd());
      copy_attributes(status_of(from), target.fd());
      rt_.run(target.close());
    } catch (...) {
      unlink(path.c_str());
      throw;
    }
  }

  /// Whatever of this fails leaves the file private, and whole.
  static void copy_attributes(const struct stat& original, int to) {
    const bool same_group = fchown(to, static_cast<uid_t>(-1), original.st_gid) == 0;
    fchmod(to, original.st_mode & (same_group ? 0777 : 0700));
    const timespec times[] = {original.st_atim, original.st_mtim};
    futimens(to, times);
  }

  void transfer(int from, int to) {
    const std::size_t window = 4 * rt_.cpu().config().workers;
    signalfd_siginfo signal{};
    auto race = [&]() -> bh::Task<> {
      auto [first, results] = co_await bh::when_any(
          compress(rt_.io(), from, to, flags_.level, window),
          rt_.io().read_some(signals_, std::as_writable_bytes(std::span(&signal, 1))));
      if (signal.ssi_signo != 0) throw Interrupted{static_cast<int>(signal.ssi_signo)};
      if (first == 1) std::get<1>(results).value();
      std::get<0>(results).value();
    };
    rt_.run(race);
  }

  const Flags& flags_;
  const int signals_ = watch_signals();
  bh::Runtime rt_;
};

/// A file's name may hold characters that a terminal would obey.
void complain(std::string message) {
  for (std::size_t i = 0; i < message.size(); ++i) {
    const auto c = static_cast<unsigned char>(message[i]);
    if (c < ' ' || c == 0x7f || (i > 0 && message[i - 1] == '\xc2' && c / 32 == 4))
      message[i] = '?';
  }
  std::cerr << "bulkhead-gzip: " << message << '\n';
}

int compress_all(const Flags& flags) {
  // A closed one would be the next descriptor that the program opens.
  checked(fcntl(STDIN_FILENO, F_GETFD), "standard input");
  checked(fcntl(STDOUT_FILENO, F_GETFD), "standard output");
  if (fcntl(STDERR_FILENO, F_GETFD) < 0) checked(open("/dev/null", O_WRONLY), "/dev/null");

  Gzip gzip(flags);
  int status = 0;
  for (const std::string& path : flags.files) {
    try {
      gzip.compress_path(path);
    } catch (const std::exception& error) {
      complain(path + ": " + error.what());
      status = 1;
    }
  }
  return status;
}

}  // namespace

int main(int argc, char** argv) try {
  Flags flags{.files = {"-"}};
  CLI::App app(
      "Compresses each FILE to FILE.gz, or standard input to standard output. Keeps FILE.");
  app.add_option("FILE", flags.files);
  app.add_flag("-c,--stdout", flags.to_stdout, "Write to standard output");
  app.add_option("-p,--workers", flags.workers, "Threads that compress (default: one for each CPU)")
      ->check(CLI::Range(1, 4096));
  for (int level = 1; level <= 9; ++level) {
    app.add_flag_callback('-' + std::to_string(level), [&flags, level] { flags.level = level; })
        ->group("");
  }
  app.footer("-1 is the fastest level and -9 the smallest. The default is -6.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return compress_all(flags);
} catch (const Interrupted& interrupted) {
  // Dying of the signal tells a shell to end its loop too.
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  return raise(interrupted.signal);
} catch (const std::exception& error) {
  complain(error.what());
  return 1;
}
