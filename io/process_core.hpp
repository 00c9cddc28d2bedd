#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "bulkhead/process.hpp"
#include "runtime/base/owned_fd.hpp"

namespace bulkhead::detail {

/// The inside of a `Process`.
///
/// Invariant, under the lock: the child is signalled only while it has not been reaped, so its
/// number, and that of its group, are still its own.
class ProcessCore : private Runnable {
 public:
  ProcessCore(std::shared_ptr<IoCore> owner, std::string program) noexcept
      : Runnable{}, pool(std::move(owner)), name(std::move(program)) {}

  /// Throws `UsageError` if that stream is no pipe.
  const File& pipe(int stream) const;
  static std::string_view name_of(int stream) noexcept;

  /// Gives 0 or an error.
  int signal(int number) noexcept;
  /// Its status, if it has ended. Throws `IoError` if something else has reaped it.
  std::optional<int> try_reap();
  /// Kills and reaps it if need be, without holding up the caller, and deletes this.
  void abandon() noexcept;

  const std::shared_ptr<IoCore> pool;
  const std::string name;
  // These are set before its user has it.
  std::array<File, 3> pipes;  ///< By the number of the child's stream.
  std::array<bool, 3> is_piped{};
  int pid = 0;  ///< 0 if it never started, or was released.
  bool leads_group = false;
  OwnedFd end_notice;  ///< A pidfd, if the kernel gives one.

 private:
  void await_death() noexcept;

  std::mutex lock_;
  bool is_reaped_ = false;
  std::optional<int> status_;
};

}  // namespace bulkhead::detail
