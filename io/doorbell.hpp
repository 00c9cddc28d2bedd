#pragma once

#include <sys/eventfd.h>

#include <cstdint>

#include "bulkhead/detail/base/sync.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {

/// Wakes an IO thread, with a system call only if it sleeps.
///
/// Invariant: the thread announces its sleep and then looks for work; others publish work and then
/// look for the announcement. All four are sequentially consistent, so one side sees the other.
class Doorbell {
 public:
  int fd() const noexcept { return event_.get(); }

  void ring() noexcept {
    if (asleep_.load(seq_cst) && asleep_.exchange(false, relaxed)) {
      const std::uint64_t one = 1;
      system_call(SYS_write, fd(), &one, sizeof one);
    }
  }

  /// `sleep` must return once `fd` is readable.
  template <class HasWork, class Sleep>
  void sleep_unless(HasWork has_work, Sleep sleep) noexcept {
    asleep_.store(true, seq_cst);
    if (!has_work()) sleep();
    asleep_.store(false, relaxed);
  }

 private:
  alignas(cache_line) std::atomic<bool> asleep_{false};
  OwnedFd event_ = required_fd(eventfd(0, EFD_CLOEXEC), "eventfd for an IO thread");
};

}  // namespace bulkhead::detail
