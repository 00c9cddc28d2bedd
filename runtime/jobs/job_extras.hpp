#pragma once

#include <memory>
#include <optional>
#include <string>

#include "bulkhead/detail/cancel/signal.hpp"
#include "bulkhead/detail/jobs/job.hpp"
#include "bulkhead/detail/time/timer.hpp"
#include "bulkhead/when_full.hpp"

namespace bulkhead::detail {

/// How a job comes in, which decides what a full pool may do with its submitter.
enum class Entry : unsigned char {
  immediate,  ///< `submit` and `post`: only a thread outside the runtime may wait.
  awaited,    ///< `admit` and `on`: the submitter is a coroutine.
  blocked,    ///< `run`: the submitter is a thread that may block.
  step,       ///< A continuation from another pool: it waits without a submitter, or is refused.
  follow_on,  ///< Any other, or a fork: it waits its turn, and is not refused for lack of room.
};

struct JobTimer : Timer {
  Job* job = nullptr;  ///< Set once it has been armed.
};

/// What ties a continuation to the future before it.
struct StepLink : Callback, PooledObject {
  Job* job = nullptr;
  Ref<Completion> before;  ///< Under the job's stop lock. Null once it has ended.
  Entry entry = Entry::follow_on;
  bool needs_success = false;
  // The failure of `before`, which keeps its status and origin if the step lets it pass.
  Status status = Status::ok;
  std::exception_ptr error;
  std::string origin;
  std::atomic<bool> passed_on{false};  ///< Releases `origin` to `Job::origin`.
};

/// The parts of a job that a plain submit does without.
struct JobExtras : PooledObject {
  std::string name;
  TimePoint deadline = TimePoint::max();
  TimePoint start_at = TimePoint::min();
  std::chrono::nanoseconds delay{};
  std::optional<WhenFull> when_full;
  std::unique_ptr<TokenWatch> stop_token;
  std::unique_ptr<StepLink> step;

  JobTimer deadline_timer;
  JobTimer delay_timer;
  JobTimer shed_timer;
  std::atomic<const char*> shed_for{nullptr};  ///< Why it must not start.
  std::atomic<bool> overrunning{false};
  bool daemon = false;
  Executor* host = nullptr;  ///< Under the pool's lock: see `PoolCore::set_host`.

  // For a job that is parked. Its submitter, if it waits, is told through `admitted`.
  bool is_follow_up = false;
  bool was_parked = false;       ///< Belongs to the submitter.
  bool submitter_waits = false;  ///< Belongs to whoever owns the job's phase.
  const Job* stalls = nullptr;   ///< Whose place in this pool the waiting submitter runs on.
  Status admission = Status::ok;
  Signal admitted;
  JobExtras* next_admitted = nullptr;
};

inline JobExtras& extras_of(Job& job) {
  if (job.extras == nullptr) job.extras = new JobExtras;
  return *job.extras;
}

inline bool is_delayed(const Job& job) noexcept {
  return job.extras != nullptr && job.extras->start_at != TimePoint::min();
}

inline bool is_daemon(const Job& job) noexcept {
  return job.extras != nullptr && job.extras->daemon;
}

/// The job whose share of `max_active` this one runs on.
inline Job& place_holder(Job& job) noexcept { return job.lender != nullptr ? *job.lender : job; }

/// Lets a stopped step end without the future before it. False if it no longer waits for that.
bool stop_following(Job& job) noexcept;

}  // namespace bulkhead::detail
