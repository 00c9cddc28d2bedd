#pragma once

#include <atomic>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// The process in which a runtime was made. None of its threads exist in the child of a `fork`.
class OwningProcess {
 public:
  OwningProcess() noexcept;

  bool is_current() const noexcept { return forks_at_start_ == forks_seen.load(relaxed); }

  /// Throws `UsageError` in a child.
  void require_current() const {
    if (!is_current()) [[unlikely]] {
      throw_forked();
    }
  }

 private:
  [[noreturn]] static void throw_forked();

  static inline constinit std::atomic<unsigned> forks_seen{0};

  unsigned forks_at_start_;
};

}  // namespace bulkhead::detail
