// Starting a child process.

#include <spawn.h>

#include <algorithm>

#include "bulkhead/detail/cancel/signal.hpp"
#include "bulkhead/io_pool.hpp"
#include "bulkhead/this_task.hpp"
#include "bulkhead/unpinned.hpp"
#include "io/file_core.hpp"
#include "io/file_status.hpp"
#include "io/io_core.hpp"
#include "io/process_core.hpp"
#include "io/system.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {
namespace detail {
namespace {

/// One of posix_spawn's two kinds of argument.
template <class T, int (*Make)(T*), int (*End)(T*)>
struct SpawnArgument {
  SpawnArgument() noexcept { Make(&value); }
  SpawnArgument(const SpawnArgument&) = delete;
  SpawnArgument& operator=(const SpawnArgument&) = delete;
  ~SpawnArgument() { End(&value); }

  T value{};
};

/// The work of a spawning thread. All of it may block.
class Launch : public Runnable {
 public:
  Launch(ProcessCore& child, std::vector<std::string> command, ProcessOptions options) noexcept
      : Runnable{&Launch::serve, nullptr, nullptr, {}},
        child_(child),
        command_(std::move(command)),
        options_(std::move(options)) {}

  Signal has_ended;
  std::exception_ptr error;

 private:
  static void serve(Runnable& runnable) noexcept {
    auto& self = static_cast<Launch&>(runnable);
    try {
      self.start();
    } catch (...) {
      self.error = std::current_exception();
    }
    self.childs_ends_.clear();
    self.has_ended.raise();
  }

  void check(int error) const {
    if (error == 0) return;
    const std::string place =
        options_.directory.empty() ? "" : " in " + in_quotes(options_.directory);
    throw IoError(error, "start " + in_quotes(child_.name) + place);
  }

  std::vector<char*> pointers_to(std::vector<std::string>& words) const {
    std::vector<char*> pointers;
    pointers.reserve(words.size() + 1);
    for (std::string& word : words) {
      if (word.find('\0') != std::string::npos) check(EINVAL);
      pointers.push_back(word.data());
    }
    pointers.push_back(nullptr);
    return pointers;
  }

  /// By way of a number above all that the child gets, so that no copy overwrites another's source.
  void give(int fd, int as) {
    const int lowest = 3 + static_cast<int>(options_.descriptors.size());
    OwnedFd copy(fcntl(fd, F_DUPFD_CLOEXEC, lowest));
    if (const int error = copy ? 0 : errno) {
      throw IoError(error,
                    "give descriptor " + std::to_string(fd) + " to " + in_quotes(child_.name));
    }
    check(posix_spawn_file_actions_adddup2(&actions_.value, copy.get(), as));
    childs_ends_.push_back(std::move(copy));
  }

  /// Programs expect their streams to block. The flag is shared by all copies of a descriptor, so a
  /// pipe that has it, as another child's does, is opened anew.
  void give_blocking(int fd, int stream) {
    const int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_NONBLOCK) == 0) return give(fd, stream);
    const unsigned mode = status_in_memory(fd).stx_mode;
    if (S_ISSOCK(mode)) {
      throw UsageError(
          "a child's stream cannot be a non-blocking socket: release it and clear O_NONBLOCK");
    }
    if (!S_ISFIFO(mode)) return give(fd, stream);
    const std::string path = "/proc/thread-self/fd/" + std::to_string(fd);
    const OwnedFd own(open(path.c_str(), (flags & O_ACCMODE) | O_NONBLOCK | O_CLOEXEC));
    check(own && fcntl(own.get(), F_SETFL, 0) == 0 ? 0 : errno);
    give(own.get(), stream);
  }

  void give_pipe(int stream) {
    std::array ends{-1, -1};
    check(pipe2(ends.data(), O_CLOEXEC) == 0 ? 0 : errno);
    const OwnedFd childs(ends[stream == 0 ? 0 : 1]);
    OwnedFd own = private_fd(ends[stream == 0 ? 1 : 0]);
    check(own && fcntl(own.get(), F_SETFL, O_NONBLOCK) == 0 ? 0 : errno);
    give(childs.get(), stream);
    const std::string name = std::string(ProcessCore::name_of(stream)) + " of " + child_.name;
    Owned<FileCore> file(new FileCore(child_.pool, name));
    file->fd = own.release();
    file->type = FileType::fifo;
    file->is_seekable = false;
    file->is_pollable = file->is_nonblocking = true;
    child_.pool->files.add(*file);
    child_.pipes[stream] = File(std::move(file));
    child_.is_piped[stream] = true;
  }

  void give_stream(Stdio stdio, int stream) {
    switch (stdio.kind) {
      case Stdio::Kind::null:
        return check(
            posix_spawn_file_actions_addopen(&actions_.value, stream, "/dev/null", O_RDWR, 0));
      case Stdio::Kind::pipe:
        return give_pipe(stream);
      case Stdio::Kind::output:
        if (stream != 2) throw UsageError("Stdio::output is only for a child's errors");
        return check(posix_spawn_file_actions_adddup2(&actions_.value, 1, 2));
      case Stdio::Kind::descriptor:
        return give_blocking(stdio.fd, stream);
      case Stdio::Kind::inherit:
        return;
    }
  }

  void set_attributes() {
    child_.leads_group = options_.input.kind != Stdio::Kind::inherit;
    // Servers ignore SIGPIPE, and the programs that they start count on it.
    sigset_t reset;
    sigemptyset(&reset);
    sigaddset(&reset, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes_.value, &reset);
    posix_spawnattr_setsigmask(&attributes_.value, &child_.pool->services().placer.signal_mask());
    posix_spawnattr_setflags(&attributes_.value,
                             static_cast<short>(POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                                (child_.leads_group ? POSIX_SPAWN_SETPGROUP : 0)));
  }

  std::vector<char*> environment() {
    for (const std::string& variable : options_.variables) {
      if (variable.find('=') == std::string::npos) {
        throw UsageError("a child's variable is written NAME=value, not " + in_quotes(variable));
      }
    }
    std::vector<char*> all = pointers_to(options_.variables);
    for (char** own = environ; options_.inherits_variables && own != nullptr && *own != nullptr;
         ++own) {
      const std::string_view name(*own, std::string_view(*own).find('=') + 1);
      const auto overrides = [&](const std::string& given) { return given.starts_with(name); };
      if (std::ranges::none_of(options_.variables, overrides)) all.insert(all.end() - 1, *own);
    }
    return all;
  }

  void start() {
    const std::vector<char*> words = pointers_to(command_);
    const std::vector<char*> variables = environment();
    if (options_.directory.find('\0') != std::string::npos) check(EINVAL);
    int number = 3;
    for (const int fd : options_.descriptors) give(fd, number++);
    give_stream(options_.input, 0);
    give_stream(options_.output, 1);
    give_stream(options_.errors, 2);
    if (!options_.directory.empty()) {
      check(posix_spawn_file_actions_addchdir_np(&actions_.value, options_.directory.c_str()));
    }
    set_attributes();
    const Unpinned unpinned;
    pid_t pid = 0;
    check(posix_spawnp(&pid, words[0], &actions_.value, &attributes_.value, words.data(),
                       variables.data()));
    child_.pid = pid;
    child_.end_notice = private_fd(static_cast<int>(system_call(SYS_pidfd_open, pid, 0)));
  }

  ProcessCore& child_;
  std::vector<std::string> command_;
  ProcessOptions options_;
  SpawnArgument<posix_spawn_file_actions_t, posix_spawn_file_actions_init,
                posix_spawn_file_actions_destroy>
      actions_;
  SpawnArgument<posix_spawnattr_t, posix_spawnattr_init, posix_spawnattr_destroy> attributes_;
  std::vector<OwnedFd> childs_ends_;
};

Task<Process> spawn_child(IoCore& pool, std::vector<std::string> command, ProcessOptions options) {
  if (command.empty()) throw UsageError("spawn needs at least the name of a program");
  pool.services().process.require_current();
  this_task::throw_if_stopped();
  auto* child = new ProcessCore(pool.share(), command[0]);
  Process process(child);
  Launch launch(*child, std::move(command), std::move(options));
  if (!pool.post_spawn(launch)) {
    throw Rejected("start " + in_quotes(child->name) + ": " + pool.label() + " has been shut down");
  }
  auto ended = launch.has_ended.wait("the start of a program");
  ended.ignore_stop();
  co_await ended;
  if (launch.error) std::rethrow_exception(launch.error);
  co_return process;
}

}  // namespace
}  // namespace detail

Task<Process> IoPool::spawn(std::vector<std::string> command, ProcessOptions options) {
  return detail::as_operation(detail::spawn_child(core(), std::move(command), std::move(options)));
}

}  // namespace bulkhead
