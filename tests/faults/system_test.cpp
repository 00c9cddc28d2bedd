// The kernel says no: to descriptors, to disk space, and to the calls that a container denies.

#include <fcntl.h>
#include <sys/resource.h>

#include <filesystem>
#include <sstream>

#include "tests/support/runtime.hpp"
#include "tests/support/seccomp.hpp"

namespace {

/// Runs `body` in a child process for each back end.
void on_each_backend(const std::function<void(const bh::Config&)>& body) {
  for (const bh::IoBackend backend : {bh::IoBackend::automatic, bh::IoBackend::fallback}) {
    CAPTURE(backend);
    test::in_child([&] { body({.cpu = {{.workers = 2}}, .io = {{.backend = backend}}}); });
  }
}

bool mentions(std::string_view text, std::string_view words) {
  return text.find(words) != std::string_view::npos;
}

template <class W>
bh::IoError io_error_of(bh::Runtime& rt, W work) {
  try {
    rt.run(std::move(work));
  } catch (const bh::IoError& error) {
    return error;
  }
  throw std::logic_error("the operation did not fail");
}

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

void set_limit(int resource, rlim_t value) {
  rlimit limit{};
  REQUIRE(getrlimit(resource, &limit) == 0);
  limit.rlim_cur = value;
  REQUIRE(setrlimit(resource, &limit) == 0);
}

/// Holds all of the process's descriptors but `spare`.
class Hoard {
 public:
  explicit Hoard(std::size_t spare) {
    set_limit(RLIMIT_NOFILE, 128);
    for (int fd = 0; (fd = dup(STDERR_FILENO)) >= 0;) held_.push_back(fd);
    REQUIRE(held_.size() >= spare);
    for (; spare > 0; --spare, held_.pop_back()) close(held_.back());
  }
  Hoard(const Hoard&) = delete;
  Hoard& operator=(const Hoard&) = delete;
  ~Hoard() {
    for (const int fd : held_) close(fd);
  }

 private:
  std::vector<int> held_;
};

struct Pipe {
  Pipe() { REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0); }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    for (const int end : ends) close(end);
  }

  std::array<int, 2> ends{};
};

int fib(int n) {
  if (n < 2) return n;
  const auto [a, b] = bh::join([=] { return fib(n - 1); }, [=] { return fib(n - 2); });
  return a + b;
}

/// Uses every kind of pool, and every way of sleeping and waking.
void check_everything_works(bh::Runtime& rt, const Pipe& pipe) {
  std::string sent(300'000, '\0');  // More than a pipe holds.
  for (std::size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<char>(i % 251);
  std::string received(sent.size(), '\0');
  auto write = [&]() -> bh::Task<> { co_await rt.io().write_all(pipe.ends[1], sent); };
  auto read = [&]() -> bh::Task<> {
    for (auto rest = std::as_writable_bytes(std::span(received)); !rest.empty();) {
      rest = rest.subspan(co_await rt.io().read_some(pipe.ends[0], rest));
    }
  };
  auto compute = [&]() -> bh::Task<int> {
    const auto due = bh::this_task::now() + 1ms;
    co_await bh::sleep_until(due);
    CHECK(bh::this_task::now() >= due);
    co_return co_await bh::on(rt.blocking(), [] { return fib(15); });
  };
  CHECK(std::get<2>(rt.run(bh::when_all(write, read, compute))) == 610);
  CHECK((received == sent));

  // Only a fork that wakes the other worker lets these two meet.
  rt.run([] {
    for (int round = 0; round < 20; ++round) {
      std::latch both(2);
      fib(10);
      bh::join([&] { both.arrive_and_wait(); }, [&] { both.arrive_and_wait(); });
    }
  });
}

void check_everything_works(bh::Runtime& rt) { check_everything_works(rt, Pipe()); }

std::string plan_of(const bh::Runtime& rt) { return (std::ostringstream() << rt.plan()).str(); }

const bh::Config two_workers{.cpu = {{.workers = 2, .idle_spin = 0s}}};

/// The plan has `word` among its refusals, and a strict runtime has it in its error.
void check_refusal(std::string_view word) {
  {
    bh::Runtime rt(two_workers);
    check_everything_works(rt);
    CHECK(std::ranges::any_of(rt.plan().refusals,
                              [&](const std::string& line) { return mentions(line, word); }));
    CHECK(mentions(plan_of(rt), word));
  }
  bh::Config strict = two_workers;
  strict.strict = true;
  std::string message;
  try {
    const bh::Runtime rt(strict);
  } catch (const std::exception& error) {
    message = error.what();
  }
  CHECK(mentions(message, word));
}

}  // namespace

TEST_CASE("without descriptors, open says so, and works again once there are some") {
  on_each_backend([](bh::Config config) {
    // The watchdog gets no reason to read files: one that it closed would leave a descriptor free.
    config.machine = std::make_shared<const bh::Machine>(bh::Machine::detect());
    config.watch.stall_after = bh::Duration::never();
    bh::Runtime rt(config);
    const Pipe pipe;
    {
      const Hoard hoard(0);
      const bh::IoError error = io_error_of(rt, rt.io().open("/dev/null"));
      CHECK(error.code() == std::errc::too_many_files_open);
      CHECK(mentions(error.what(), "/dev/null"));
      check_everything_works(rt, pipe);
    }
    CHECK(rt.run(rt.io().open("/dev/null")).fd() >= 0);
  });
}

TEST_CASE("a runtime that is short of descriptors works or says so, and leaks none") {
  on_each_backend([](bh::Config config) {
    config.machine = std::make_shared<const bh::Machine>(bh::Machine::detect());
    config.io[0].threads = 2;
    const Pipe pipe;
    const std::ptrdiff_t before = open_descriptors();
    int refusals = 0;
    constexpr int most_spare = 12;
    for (int spare = 0; spare <= most_spare; ++spare) {
      try {
        const Hoard hoard(spare);
        bh::Runtime rt(config);
        check_everything_works(rt, pipe);
      } catch (const std::system_error& error) {
        CHECK(error.code() == std::errc::too_many_files_open);
        ++refusals;
      }
      CHECK(open_descriptors() == before);
    }
    CHECK(refusals > 0);
    CHECK(refusals <= most_spare);
  });
}

TEST_CASE("a write to a full disk says so") {
  if (access("/dev/full", W_OK) != 0) return test::skip("this system has no /dev/full");
  on_each_backend([](const bh::Config& config) {
    bh::Runtime rt(config);
    const bh::File full = rt.run(rt.io().open("/dev/full", {.write = true}));
    const bh::IoError error = io_error_of(rt, full.write("data", 0));
    CHECK(error.code() == std::errc::no_space_on_device);
    CHECK(error.bytes_done() == 0);
    CHECK(mentions(error.what(), "/dev/full"));
    CHECK(io_error_of(rt, rt.io().write_all(full.fd(), "data")).code() == error.code());
  });
}

TEST_CASE("a write that reaches the file size limit says how far it came, and that much is kept") {
  on_each_backend([](const bh::Config& config) {
    constexpr std::size_t room = 5000;
    std::FILE* temporary = std::tmpfile();
    REQUIRE(temporary != nullptr);
    bh::Runtime rt(config);
    const bh::File file =
        rt.run(rt.io().open("/proc/self/fd/" + std::to_string(fileno(temporary)), {.write = true}));
    const std::string text(3 * room, 'x');
    set_limit(RLIMIT_FSIZE, room);  // SIGXFSZ keeps its default, which is to end the process.
    const bh::IoError error = io_error_of(rt, file.write(text, 0));
    CHECK(error.code() == std::errc::file_too_large);
    CHECK(error.bytes_done() == room);
    std::string kept(text.size(), '\0');
    kept.resize(std::fread(kept.data(), 1, kept.size(), temporary));
    CHECK((kept == text.substr(0, room)));
  });
}

TEST_CASE("write_all to a file that runs out of room fails, and overwrites nothing") {
  on_each_backend([](const bh::Config& config) {
    constexpr std::size_t room = 5000;
    std::FILE* temporary = std::tmpfile();
    REQUIRE(temporary != nullptr);
    bh::Runtime rt(config);
    const std::string text = std::string(room, 'a') + std::string(room / 2, 'b');
    set_limit(RLIMIT_FSIZE, room);
    const bh::IoError error = io_error_of(rt, rt.io().write_all(fileno(temporary), text));
    CHECK(error.code() == std::errc::file_too_large);
    CHECK(error.bytes_done() == room);
    std::string kept(text.size(), '\0');
    REQUIRE(std::fseek(temporary, 0, SEEK_SET) == 0);
    kept.resize(std::fread(kept.data(), 1, kept.size(), temporary));
    CHECK((kept == text.substr(0, room)));
  });
}

TEST_CASE("signals that interrupt every thread change no result") {
  on_each_backend([](const bh::Config& config) {
    static std::atomic<int> handled = 0;
    struct sigaction action = {};  // Without SA_RESTART.
    action.sa_handler = [](int) { ++handled; };
    REQUIRE(sigaction(SIGUSR1, &action, nullptr) == 0);
    bh::Runtime rt(config);
    const std::jthread storm([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
          const pid_t thread = std::stoi(task.path().filename());
          if (thread != gettid()) tgkill(getpid(), thread, SIGUSR1);
        }
        std::this_thread::sleep_for(50us);
      }
    });
    while (handled < 2000) {
      check_everything_works(rt);
      const bh::Promise<int> never(rt.cpu());
      const auto due = rt.now() + 2ms;
      CHECK_FALSE(never.future().wait_for(2ms));
      CHECK(rt.now() >= due);
      never.set_value(0);
    }
  });
}

TEST_CASE("where io_uring is denied, IO falls back") {
  for (const int error : {EPERM, ENOSYS}) {
    test::with_denied({"io_uring_setup", "io_uring_enter", "io_uring_register"}, error, [] {
      check_refusal("io_uring");
      CHECK(bh::Runtime(two_workers).io().backend() == bh::IoBackend::fallback);
    });
  }
}

TEST_CASE("where pinning is denied, threads run unpinned") {
  test::with_denied({"sched_setaffinity"}, EPERM, [] { check_refusal("pinning"); });
}

TEST_CASE("where memory binding is denied, pages lie where they fall") {
  test::with_denied({"mbind", "set_mempolicy", "get_mempolicy", "move_pages"}, EPERM, [] {
    // A host with one node binds nothing, so the plan is told of a second.
    bh::Machine machine = bh::Machine::detect();
    if (machine.nodes.size() == 1) {
      machine.nodes[0].distances = {10, 20};
      machine.nodes.push_back({.id = machine.nodes[0].id + 1, .distances = {20, 10}});
    }
    bh::Config config = two_workers;
    config.machine = std::make_shared<const bh::Machine>(machine);
    bh::Runtime rt(config);
    check_everything_works(rt);
    CHECK(mentions(plan_of(rt), "memory binding"));
  });
}

namespace {

/// The first item of the loop waits for the last, so its worker answers no thief.
void check_closed_forks_are_found(bh::Runtime& rt) {
  test::Blocker blocker(rt.cpu());
  std::latch last_ran(1);
  const auto item = [&](int i) {
    if (i == 0) blocker.open(), last_ran.wait();
    if (i == 9999) last_ran.count_down();
  };
  rt.run([&] { bh::parallel_for(0, 10'000, item); });
  CHECK(last_ran.try_wait());
}

}  // namespace

TEST_CASE("where membarrier is denied, forks still wake sleepers") {
  test::with_denied({"membarrier"}, EPERM, [] {
    bh::Runtime rt(two_workers);
    CHECK_FALSE(bh::detail::NativeSync::has_heavy_fence());
    check_everything_works(rt);
    check_closed_forks_are_found(rt);
  });
}

TEST_CASE("where membarrier is denied after the start, forks still wake sleepers") {
  test::in_child([] {
    bh::Runtime rt(two_workers);
    check_everything_works(rt);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    REQUIRE(seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) == 0);
    REQUIRE(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(membarrier), 0) == 0);
    if (seccomp_load(filter) != 0) std::_Exit(test::exit_no_filter);
    seccomp_release(filter);
    do {
      check_everything_works(rt);
    } while (bh::detail::NativeSync::has_heavy_fence());
    check_everything_works(rt);
    check_closed_forks_are_found(rt);
  });
}
