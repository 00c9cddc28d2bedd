// An idle runtime does not poll. The kernel says which call each thread sleeps in, and with what
// arguments, so a period of any length is caught without waiting for it.

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <map>

#include "tests/support/runtime.hpp"
#include "tests/support/skip.hpp"

namespace {

/// The longest that any case here has a job sleep. A wait that ends in under half of it is a poll.
constexpr auto long_sleep = 2h;

struct SystemCall {
  explicit SystemCall(pid_t thread) {
    std::ifstream file("/proc/self/task/" + std::to_string(thread) + "/syscall");
    if (!(file >> number)) number = -1;  // It is running, or has ended.
    for (std::uint64_t& argument : arguments) file >> std::hex >> argument;
  }

  long number = -1;
  std::array<std::uint64_t, 6> arguments{};
};

/// Through the kernel, since the sleeper may wake and reuse the memory.
bool is_distant(std::uint64_t deadline_address) {
  timespec deadline{};
  const int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  const auto read = pread(memory, &deadline, sizeof deadline, static_cast<off_t>(deadline_address));
  close(memory);
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return read > 0 && deadline.tv_sec > (now + long_sleep / 2) / 1s;
}

bool sleeps_for_good(pid_t thread) {
  const SystemCall call(thread);
  switch (call.number) {
    case SYS_futex: {
      const bool is_absolute = (call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET &&
                               (call.arguments[1] & FUTEX_CLOCK_REALTIME) == 0;
      return call.arguments[3] == 0 || (is_absolute && is_distant(call.arguments[3]));
    }
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
      return static_cast<int>(call.arguments[3]) < 0;
    case SYS_io_uring_enter:
      return call.arguments[4] == 0;  // A timeout would be passed here.
    default:
      return false;
  }
}

std::string context_switches(pid_t thread) {
  std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
  std::string counts;
  for (std::string line; std::getline(status, line);) {
    if (line.find("ctxt_switches") != std::string::npos) counts += line;
  }
  return counts;
}

/// Looks until each thread sleeps for good and has not run since the look before, which shows that
/// nothing else wakes it either. Gives the names of those that never come to that.
std::string restless_threads(const bh::Runtime& runtime, int looks = 200) {
  std::map<pid_t, std::string> switches;
  std::string restless;
  do {
    std::this_thread::sleep_for(100ms);
    restless.clear();
    for (const bh::ThreadInfo& thread : runtime.dump().threads) {
      const std::string now = context_switches(thread.id);
      const bool has_run = std::exchange(switches[thread.id], now) != now;
      if (has_run || !sleeps_for_good(thread.id)) restless += thread.name + ' ';
    }
  } while (!restless.empty() && --looks > 0);
  return restless;
}

constexpr const char* needs_system_calls = "/proc does not show this program's system calls";
bool shows_system_calls() { return SystemCall(gettid()).number == SYS_read; }

/// Threads of the blocking pool leave at once, since waiting out `keep_alive` is no poll.
bh::Config short_lived_threads() {
  return {.cpu = {{.workers = 2}}, .blocking = {{.keep_alive = 1ms}}};
}

TEST_CASE("every thread of an idle runtime sleeps without a timeout, and stays asleep") {
  if (!shows_system_calls()) return test::skip(needs_system_calls);
  bh::Config config = short_lived_threads();
  SUBCASE("on the machine's best IO back end") {}
  SUBCASE("on the fallback") { config.io = {{.backend = bh::IoBackend::fallback}}; }
  SUBCASE("with a thread kept in the blocking pool") { config.blocking[0].min_threads = 1; }
  bh::Runtime rt{config};
  rt.blocking().run([] {});
  rt.run(bh::sleep_for(1ms));
  CHECK(restless_threads(rt) == "");

  auto sleeper = rt.cpu().submit(bh::sleep_for(long_sleep));
  CHECK(restless_threads(rt) == "");
  sleeper.cancel();
  CHECK(sleeper.result().status() == bh::Status::cancelled);
}

TEST_CASE("a blocking pool whose only job is suspended does not poll") {
  if (!shows_system_calls()) return test::skip(needs_system_calls);
  bh::Runtime rt{short_lived_threads()};
  auto sleeper = rt.blocking().submit(bh::sleep_for(long_sleep));
  CHECK(restless_threads(rt) == "");
  sleeper.cancel();
  CHECK(sleeper.result().status() == bh::Status::cancelled);
}

TEST_CASE("the check for idleness notices a thread that wakes once a minute") {
  if (!shows_system_calls()) return test::skip(needs_system_calls);
  bh::Runtime rt{test::workers(1)};
  auto ticker = rt.cpu().submit([]() -> bh::Task<> {
    for (;;) co_await bh::sleep_for(1min);
  });
  CHECK(restless_threads(rt, 3).find("bh-timer") != std::string::npos);
  ticker.cancel();
}

}  // namespace
