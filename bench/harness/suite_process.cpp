#include "bench/harness/suite_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <system_error>

#include "runtime/base/number_text.hpp"
#include "runtime/base/small_file.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

/// As `exec` takes them.
std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

std::vector<std::string> environment_with_turns(int socket) {
  const std::string assignment = std::string(turns_variable) + '=';
  std::vector variables{assignment + std::to_string(socket)};
  for (char** each = environ; *each != nullptr; ++each) {
    if (!std::string_view(*each).starts_with(assignment)) variables.emplace_back(*each);
  }
  return variables;
}

std::string path_of_descriptor(const OwnedFd& file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

}  // namespace

SuiteProcess::Unreaped::~Unreaped() {
  if (pid == 0) return;
  kill(pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
}

SuiteProcess::SuiteProcess(std::string program, std::vector<std::string> arguments, Keep keep,
                           Duration timeout)
    : program_(std::move(program)), timeout_(timeout) {
  start(std::move(arguments), keep);
  await_request();
}

void SuiteProcess::start(std::vector<std::string> arguments, Keep keep) {
  const auto check = [&](int error) {
    if (error == 0) return;
    throw std::system_error(error, std::generic_category(), "cannot run " + in_quotes(program_));
  };
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) check(errno);
  socket_ = OwnedFd(ends[0]);
  const OwnedFd childs_end(ends[1]);
  output_ = OwnedFd(memfd_create("bulkhead-bench", MFD_CLOEXEC));
  if (!output_) check(errno);

  arguments.insert(arguments.begin(), program_);
  // Not on the standard output, where the benchmarks may print too.
  if (keep == Keep::json) arguments.push_back("--json=" + path_of_descriptor(output_));
  std::vector<std::string> variables = environment_with_turns(childs_end.get());
  const std::vector<char*> argv = c_strings(arguments), envp = c_strings(variables);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Duplicating a descriptor onto itself clears its close-on-exec flag.
  posix_spawn_file_actions_adddup2(&actions, childs_end.get(), childs_end.get());
  if (keep == Keep::json) {
    posix_spawn_file_actions_adddup2(&actions, output_.get(), output_.get());
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  } else {
    posix_spawn_file_actions_adddup2(&actions, output_.get(), STDOUT_FILENO);
  }
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, program_.c_str(), &actions, nullptr, argv.data(), envp.data());
  posix_spawn_file_actions_destroy(&actions);
  check(error);
  child_.pid = pid;
}

void SuiteProcess::grant(TurnGrant grant) {
  // If this fails the process has died, which the wait reports.
  TEMP_FAILURE_RETRY(send(socket_.get(), &grant, sizeof grant, MSG_NOSIGNAL));
  await_request();
}

// The socket does not tell of the process's end: a child of its own may hold it open, and it
// closes a moment too early.
void SuiteProcess::await_request() {
  request_.reset();
  const TimePoint deadline = timeout_.after(TimePoint::clock::now());
  do {
    pollfd socket{.fd = socket_.get(), .events = POLLIN, .revents = 0};
    if (poll(&socket, 1, socket_ ? 100 : 1) > 0) {
      TurnRequest request{};
      if (TEMP_FAILURE_RETRY(recv(socket.fd, &request, sizeof request, 0)) == sizeof request) {
        request_ = request;
        return;
      }
      socket_ = {};  // From now on, `poll` only sleeps.
    }
    if (has_ended()) return;
  } while (TimePoint::clock::now() < deadline);
  throw std::runtime_error(in_quotes(program_) + " made no progress for " + exact_time(timeout_) +
                           " and was killed; if it needs longer, raise --timeout");
}

bool SuiteProcess::has_ended() {
  int status = 0;
  // It fails if SIGCHLD is ignored. The output alone must then show whether all went well.
  if (waitpid(child_.pid, &status, WNOHANG) == 0) return false;
  child_.pid = 0;
  if (WIFSIGNALED(status)) {
    throw std::runtime_error(in_quotes(program_) + " was killed by signal " +
                             std::to_string(WTERMSIG(status)) + " (" + strsignal(WTERMSIG(status)) +
                             ')');
  }
  // With 1, a suite has still written its report, which says what failed.
  if (const int code = WEXITSTATUS(status); code > 1 || (code == 1 && output().empty())) {
    throw std::runtime_error(in_quotes(program_) + " exited with status " + std::to_string(code));
  }
  return true;
}

std::string SuiteProcess::output() const { return read_small_file(path_of_descriptor(output_)); }

}  // namespace bulkhead::detail
