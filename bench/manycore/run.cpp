#include "bench/manycore/run.hpp"

#include <asm/hwcap2.h>
#include <fcntl.h>
#include <liburing.h>
#include <malloc.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <type_traits>

#include "bench/manycore/simulator.hpp"

namespace manycore {
namespace {

// It crosses the pipe in one write and one read.
static_assert(std::is_trivially_copyable_v<Measurement> && sizeof(Measurement) <= PIPE_BUF);

/// A call that blocks in the real kernel stops every fibre, and only real time can tell.
constexpr unsigned most_real_seconds = 300;

/// Arguments and environment lie on the main stack, so the child gets none that it can do without.
pid_t spawn_child(const Scenario& scenario, int workers, int output) {
  std::string words[] = {"bulkhead-manycore", std::string(child_flag), scenario.name,
                         std::to_string(workers)};
  char* arguments[] = {words[0].data(), words[1].data(), words[2].data(), words[3].data(), nullptr};
  const char* library_path = std::getenv("LD_LIBRARY_PATH");
  std::string variable = library_path ? std::string("LD_LIBRARY_PATH=") + library_path : "";
  char* environment[] = {library_path ? variable.data() : nullptr, nullptr};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, "/proc/self/exe", &actions, nullptr, arguments, environment);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a run");
  return child;
}

const char* cause_of_death(int status) {
  if (!WIFSIGNALED(status)) return "it gave no result";
  if (WTERMSIG(status) == SIGALRM) return "it hung, perhaps in a blocking call with no stand-in";
  return strsignal(WTERMSIG(status));
}

void allow_all_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

std::optional<std::string> missing_from_host() {
  if ((getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) == 0) return "the FSGSBASE instructions";
  // The library's fallback for IO waits in calls that have no stand-in.
  io_uring ring;
  if (io_uring_queue_init(1, &ring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN) != 0) {
    return "io_uring, of Linux 6.1 or later";
  }
  io_uring_queue_exit(&ring);
  return std::nullopt;
}

bool fix_addresses() noexcept {
  constexpr unsigned long only_ask = 0xffffffff;
  return personality(personality(only_ask) | ADDR_NO_RANDOMIZE) != -1;
}

std::optional<Measurement> measure(const Scenario& scenario, int workers) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  const pid_t child = spawn_child(scenario, workers, ends[1]);
  close(ends[1]);
  Measurement result;
  const bool has_result = read(ends[0], &result, sizeof result) == sizeof result;
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (has_result && result.operations != 0) return result;
  std::fprintf(stderr, "%s on %d workers failed: %s.\n", scenario.name, workers,
               has_result ? "no operation ended" : cause_of_death(status));
  return std::nullopt;
}

void run_as_child(const Scenario& scenario, int workers) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(most_real_seconds);
  allow_all_descriptors();
  // By default it follows the host's number of cores, and it decides whose blocks are neighbours.
  mallopt(M_ARENA_MAX, 16);

  start_runtime(workers);
  const Measurement result = close_window(scenario.run());
  _exit(write(STDOUT_FILENO, &result, sizeof result) == sizeof result ? 0 : 1);
}

}  // namespace manycore
