#include "io/process_core.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "io/io_core.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {

std::string_view ProcessCore::name_of(int stream) noexcept {
  return spelling(stream, {"input", "output", "errors"});
}

const File& ProcessCore::pipe(int stream) const {
  if (is_piped[stream]) return pipes[stream];
  throw UsageError(in_quotes(name) + " has no such pipe: spawn it with ." +
                   std::string(name_of(stream)) + " = Stdio::pipe");
}

int ProcessCore::signal(int number) noexcept {
  const std::lock_guard locked(lock_);
  // The kernel reaps it by itself if SIGCHLD is ignored, and so may other code.
  siginfo_t unused{};
  const int only_look = WEXITED | WNOHANG | WNOWAIT;
  if (is_reaped_ || pid == 0 || waitid(P_PID, static_cast<id_t>(pid), &unused, only_look) != 0) {
    return 0;
  }
  // A child may have left the group that it was given.
  const bool is_in_own_group = leads_group && getpgid(pid) == pid;
  if (leads_group && !is_in_own_group) ::kill(-pid, number);
  return ::kill(is_in_own_group ? -pid : pid, number) == 0 ? 0 : errno;
}

std::optional<int> ProcessCore::try_reap() {
  const std::lock_guard locked(lock_);
  if (!is_reaped_) {
    int how = 0;
    const int reaped = waitpid(pid, &how, WNOHANG);
    if (reaped == 0) return std::nullopt;
    is_reaped_ = true;
    if (reaped == pid) status_ = WIFEXITED(how) ? WEXITSTATUS(how) : -WTERMSIG(how);
  }
  if (!status_) {
    throw IoError(ECHILD, "wait for " + in_quotes(name) +
                              " (is SIGCHLD ignored, or does other code wait for any child?)");
  }
  return status_;
}

/// A child may be beyond the reach of a kill, as one that runs as another user is. It must not hold
/// up a shutdown for ever.
void ProcessCore::await_death() noexcept {
  using namespace std::chrono_literals;
  const TimePoint patient_until = TimePoint::clock::now() + 2s;
  for (auto pause = 100us; waitpid(pid, nullptr, WNOHANG) == 0;
       pause = std::min(2 * pause, 100'000us)) {
    if (pool->state() != State::running && TimePoint::clock::now() > patient_until) {
      return pool->services().reporter.log(
          "a child process did not die when it was killed, and is left running");
    }
    std::this_thread::sleep_for(pause);
  }
}

void ProcessCore::abandon() noexcept {
  if (is_reaped_ || pid == 0 || !pool->services().process.is_current()) {
    delete this;
    return;
  }
  signal(SIGKILL);
  pipes = {};
  run = [](Runnable& runnable) noexcept {
    const std::unique_ptr<ProcessCore> self(&static_cast<ProcessCore&>(runnable));
    self->await_death();
  };
  pool->slow_callbacks.post(*this);
}

}  // namespace bulkhead::detail
