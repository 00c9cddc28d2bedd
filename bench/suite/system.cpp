#include "bench/suite/system.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bulkhead/address.hpp>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "runtime/base/cpu_clock.hpp"
#include "runtime/base/small_file.hpp"

namespace suite {
namespace {

namespace fs = std::filesystem;

using bulkhead::detail::read_small_file;

std::string contents(const OwnedFd& file) {
  return read_small_file("/proc/self/fd/" + std::to_string(file.get()));
}

bool another_thread_runs() {
  const std::string own = std::to_string(gettid());
  for (const fs::directory_entry& thread : fs::directory_iterator("/proc/self/task")) {
    if (thread.path().filename() == own) continue;
    // The state follows the name, which is in brackets. A thread that has just ended has neither.
    const std::string stat = read_small_file(thread.path() / "stat");
    const std::size_t name_end = stat.rfind(')');
    if (name_end != std::string::npos && stat.compare(name_end, 3, ") R") == 0) return true;
  }
  return false;
}

double status_bytes(const std::string& field) {
  const std::string status = read_small_file("/proc/self/status");
  return 1024 * std::stod(status.substr(status.find('\n' + field + ':') + field.size() + 2));
}

}  // namespace

void settle() {
  using namespace std::chrono_literals;
  const auto limit = std::chrono::steady_clock::now() + 60s;
  for (int quiet_looks = 0; quiet_looks < 2;) {
    std::this_thread::sleep_for(200us);
    quiet_looks = another_thread_runs() ? 0 : quiet_looks + 1;
    if (std::chrono::steady_clock::now() > limit) {
      throw std::runtime_error("a thread keeps running between measurements");
    }
  }
}

std::chrono::duration<double, std::nano> others_cpu_time() {
  using bulkhead::detail::cpu_time_on;
  return cpu_time_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_time_on(CLOCK_THREAD_CPUTIME_ID);
}

double resident_bytes() { return status_bytes("VmRSS"); }
double peak_resident_bytes() { return status_bytes("VmHWM"); }

bool is_installed(std::string_view program) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access((fs::path(folder) / program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

std::string output_of(const std::vector<std::string>& command) {
  // Files in memory rather than pipes: no reader competes with the program that is being timed.
  const OwnedFd out(checked(memfd_create("out", MFD_CLOEXEC), "memfd_create"));
  const OwnedFd err(checked(memfd_create("err", MFD_CLOEXEC), "memfd_create"));
  checked(fcntl(out.get(), F_SETFL, O_APPEND), "fcntl");  // Its children may all write at once.
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "run " + command[0]);

  int status = 0;
  checked(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), "waitpid");
  if (status != 0) {
    const std::string how = WIFEXITED(status) ? "status " + std::to_string(WEXITSTATUS(status))
                                              : "signal " + std::to_string(WTERMSIG(status));
    throw std::runtime_error(command[0] + " ended with " + how + ": " + contents(err));
  }
  return contents(out);
}

int checked(long result, const std::string& what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return static_cast<int>(result);
}

OwnedFd open_file(const std::string& path, int flags) {
  return OwnedFd(checked(open(path.c_str(), O_RDONLY | O_CLOEXEC | flags), "open " + path));
}

OwnedFd connect_on_loopback(int type, std::uint16_t port) {
  OwnedFd made(checked(socket(AF_INET, type | SOCK_CLOEXEC, 0), "socket"));
  const timeval patience{.tv_sec = 10, .tv_usec = 0};
  checked(setsockopt(made.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience),
          "setsockopt");
  const bulkhead::Address address = bulkhead::Address::ip("127.0.0.1", port);
  checked(connect(made.get(), address.native(), address.native_size()), "connect");
  return made;
}

}  // namespace suite
