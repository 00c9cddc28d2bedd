#pragma once

#include <chrono>

#include "bulkhead/detail/base/job_identity.hpp"
#include "runtime/time/timers.hpp"

namespace bulkhead::detail {

/// Adds its own lifetime to the `turn_time` of a job that has one. The job may end meanwhile.
class [[nodiscard]] TurnTimer {
 public:
  TurnTimer(const JobIdentity* job, const Timers& clock) noexcept
      : sum_(job != nullptr ? job->turn_time : nullptr), clock_(clock) {
    if (sum_ != nullptr) [[unlikely]] {
      began_ = clock_.stamp();
    }
  }
  TurnTimer(const TurnTimer&) = delete;
  TurnTimer& operator=(const TurnTimer&) = delete;

  ~TurnTimer() {
    if (sum_ != nullptr) [[unlikely]] {
      sum_->nanoseconds.fetch_add((clock_.stamp() - began_).count(), relaxed);
    }
  }

 private:
  TurnTime* sum_;
  const Timers& clock_;
  std::chrono::nanoseconds began_{};
};

}  // namespace bulkhead::detail
