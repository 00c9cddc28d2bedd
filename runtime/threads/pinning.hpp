#pragma once

#include <pthread.h>

#include <atomic>
#include <string>
#include <vector>

#include "runtime/topology/cpu_spread.hpp"
#include "runtime/topology/id_mask.hpp"

namespace bulkhead::detail {

/// A thread's mask, and the CPU of it that the thread has claimed. Linux has no call that puts a
/// thread on a CPU, so it is pinned there and then given the whole mask.
class Pinning {
 public:
  /// The arguments are those of `CpuSpread::Claim`.
  Pinning(CpuSpread& spread, const std::string& pool, const std::vector<int>& cpus,
          std::atomic<bool>& changed)
      : claim_(spread, pool, cpus, changed), narrow_(cpus), whole_(cpus) {}

  const std::vector<int>& cpus() const noexcept { return claim_.mask(); }
  int claimed_cpu() const noexcept { return claim_.cpu(); }
  bool has_several_cpus() const noexcept { return cpus().size() > 1; }

  /// A mask of the claimed CPU alone.
  IdMask& narrow() noexcept {
    narrow_.assign(claim_.cpu());
    return narrow_;
  }

  /// Gives `thread` the whole mask. Returns an error number.
  int widen(pthread_t thread) noexcept { return set(thread, whole_); }

  /// Like `widen`, and first takes `thread` to the claimed CPU, unless it is asleep.
  int apply(pthread_t thread) noexcept {
    if (has_several_cpus()) set(thread, narrow());
    return widen(thread);
  }

 private:
  static int set(pthread_t thread, IdMask& mask) noexcept {
    return pthread_setaffinity_np(thread, mask.bytes(), mask.cpu_set());
  }

  CpuSpread::Claim claim_;
  IdMask narrow_;
  IdMask whole_;
};

}  // namespace bulkhead::detail
