#pragma once

#include <algorithm>
#include <chrono>

#include "runtime/base/futex.hpp"

namespace bulkhead::detail {

/// One thread's spin before it sleeps, for as long as that has lately paid.
///
/// On a CPU shared with a worker, a spin in vain holds up the very work that it waits for. So each
/// one doubles the number of waits that go straight to sleep.
class AdaptiveSpin {
 public:
  /// Counts a wait, and says whether it should begin with `until`.
  bool is_worth_it() noexcept {
    if (to_skip_ == 0) return true;
    --to_skip_;
    return false;
  }

  /// True if `is_done` came true in time.
  template <class IsDone>
  bool until(IsDone&& is_done) noexcept {
    const auto end = std::chrono::steady_clock::now() + length;
    do {
      cpu_relax();
      if (is_done()) {
        penalty_ /= 2;
        return true;
      }
    } while (std::chrono::steady_clock::now() < end);
    to_skip_ = penalty_ = std::min(2 * penalty_ + 1, longest_penalty);
    return false;
  }

 private:
  static constexpr std::chrono::microseconds length{20};  // About what it costs to be woken.
  static constexpr unsigned longest_penalty = 255;

  unsigned to_skip_ = 0;
  unsigned penalty_ = 0;
};

}  // namespace bulkhead::detail
