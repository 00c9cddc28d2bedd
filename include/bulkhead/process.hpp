#pragma once

#include <csignal>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "bulkhead/file.hpp"

namespace bulkhead {
namespace detail {
class ProcessCore;
}

/// What one of a child's three standard streams is.
struct Stdio {
  static const Stdio null;     ///< /dev/null
  static const Stdio inherit;  ///< This process's own.
  static const Stdio pipe;     ///< A new pipe, whose other end the `Process` has.
  static const Stdio output;   ///< Only for `errors`: wherever the child's output goes.

  /// A copy of this descriptor, which stays the caller's. A socket must be a blocking one.
  static constexpr Stdio descriptor(int fd) noexcept { return {Kind::descriptor, fd}; }

  enum class Kind : unsigned char { null, inherit, pipe, output, descriptor };
  Kind kind;
  int fd;
};

inline constexpr Stdio Stdio::null{Kind::null, -1};
inline constexpr Stdio Stdio::inherit{Kind::inherit, -1};
inline constexpr Stdio Stdio::pipe{Kind::pipe, -1};
inline constexpr Stdio Stdio::output{Kind::output, -1};

/// Of a child process.
struct ProcessOptions {
  /// Unless this is `inherit`, the child leads a new process group, which is signalled with it.
  Stdio input = Stdio::null;
  Stdio output = Stdio::inherit;
  Stdio errors = Stdio::inherit;
  std::vector<int> descriptors{};        ///< The child has copies of these, as 3, 4 and so on.
  std::string directory{};               ///< Empty: this process's.
  std::vector<std::string> variables{};  ///< As "NAME=value". They override those that it inherits.
  bool inherits_variables = true;
};

/// What `Process::communicate` gives.
struct ProcessOutput {
  int status = 0;  ///< As from `Process::wait`.
  std::string output;
  std::string errors;
};

/// A child process, from `IoPool::spawn`. Dropping it kills a child that has not been waited for,
/// and leaves no zombie. It must outlive its calls. Any thread may call its members, at once. On an
/// empty one they throw `UsageError`.
class Process {
 public:
  /// An empty one.
  Process() = default;
  /// For the library's own use.
  explicit Process(detail::ProcessCore* core) noexcept : core_(core) {}

  /// The ends of its pipes. Each throws `UsageError` unless that stream is a `Stdio::pipe`.
  const File& input() const;
  const File& output() const;
  const File& errors() const;

  /// Waits for its end, and gives its exit status, or minus the signal that ended it. A stop kills
  /// the child, and is then thrown.
  Task<int> wait() const;
  /// Writes `input` to its pipe and closes that, reads the other pipes to their ends meanwhile, and
  /// waits. Any failure kills the child; more than `most` bytes from a pipe are an `IoError` with
  /// `EMSGSIZE`. Input that the child does not read is no failure.
  Task<ProcessOutput> communicate(std::string input = {},
                                  std::size_t most = std::size_t{1} << 30) const;

  /// Sends it a signal. Does nothing once it has been waited for. Throws `IoError` if that is
  /// denied.
  void kill(int signal = SIGKILL) const;
  /// The kernel's number for it, which may be another's once it has been waited for.
  int pid() const;
  /// Lets the child run on, closes its pipes, and leaves this empty. Gives its `pid`: if it ends
  /// before this process does, it is a zombie until `waitpid` is called for that.
  int release();

 private:
  struct Abandon {
    void operator()(detail::ProcessCore* core) const noexcept;
  };

  detail::ProcessCore& core() const;

  std::unique_ptr<detail::ProcessCore, Abandon> core_;
};

}  // namespace bulkhead
