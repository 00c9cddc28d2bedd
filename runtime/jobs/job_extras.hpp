#pragma once

#include <memory>
#include <optional>
#include <string>

#include "bulkhead/detail/jobs/job.hpp"
#include "bulkhead/when_full.hpp"
#include "runtime/jobs/continuation.hpp"
#include "runtime/jobs/job_timers.hpp"

namespace bulkhead::detail {

/// The parts of a job that a plain submit does without. Only its submitter makes them.
struct JobExtras : PooledObject {
  // From its options.
  std::string name;
  TimePoint deadline = TimePoint::max();
  TimePoint start_at = TimePoint::min();
  std::chrono::nanoseconds delay{};
  std::optional<WhenFull> when_full;
  std::unique_ptr<TokenWatch> stop_token;
  bool daemon = false;

  std::atomic<bool> has_waited_too_long{false};  ///< A mark as `JobState` describes.
  std::atomic<bool> overrunning{false};
  JobTimers timers;
  std::unique_ptr<Continuation> continuation;

  // Under the lock of its pool's `Admission`, while the job waits there.
  bool is_due = true;          ///< False until its delay is over.
  bool outlasts_drain = true;  ///< False while a caller from outside waits for its admission.
  Ref<Completion> ticket;      ///< What its submitter waits for.
};

inline JobExtras& extras_of(Job& job) {
  if (job.extras == nullptr) job.extras = new JobExtras;
  return *job.extras;
}

inline bool has_delay(const Job& job) noexcept {
  return job.extras != nullptr && job.extras->start_at != TimePoint::min();
}

inline bool is_daemon(const Job& job) noexcept {
  return job.extras != nullptr && job.extras->daemon;
}

/// Whether its options could end it, or hold it back, while it is being submitted.
inline bool has_own_stop_or_delay(const Job& job) noexcept {
  return job.extras != nullptr && (job.extras->deadline != TimePoint::max() ||
                                   job.extras->stop_token || is_daemon(job) || has_delay(job));
}

/// From its submission to its start. A delay is no wait that the pool is to blame for.
inline std::chrono::nanoseconds wait_of(const Job& job) noexcept {
  const std::chrono::nanoseconds wait = job.begun_at - job.submitted_at;
  return job.extras != nullptr ? wait - std::min(wait, job.extras->delay) : wait;
}

}  // namespace bulkhead::detail
