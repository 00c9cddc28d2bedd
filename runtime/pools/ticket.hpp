#pragma once

#include "runtime/jobs/blocked_thread.hpp"
#include "runtime/jobs/job_pool.hpp"

namespace bulkhead::detail {

/// What the submitter of a parked job waits for. Its status is `ok` once the job is in, and else
/// how the job ended. As a `Runnable` it is only ever listed.
class Ticket final : public Completion, public Runnable {
 public:
  /// `host` is the job's pool, if its threads may block.
  Ticket(Job& job, const ThreadHost* host) noexcept
      : Runnable{}, job_(Ref<Job>::share(&job)), host_(host) {
    pool = job.pool;
  }

  /// Lets the submitter go on. False if it has already.
  bool punch(Status outcome) noexcept {
    if (!slot.claim()) return false;
    publish(outcome, nullptr);
    return true;
  }

  void* value() noexcept override { return nullptr; }
  std::string_view origin() const noexcept override { return {}; }
  std::string describe() const override { return "room in a full pool"; }
  void stop(Status /*reason*/) noexcept override {}

  bool pass_stop_on(Status /*reason*/) noexcept override {
    was_stopped = true;
    job_->cancel();
    return true;
  }

  /// Room may need the very thread that waits for the submitter, so the job waits alone.
  void note_blocked(BlockedThread& thread) noexcept override {
    if (host_ != nullptr && thread.host() == host_) punch(Status::ok);
  }

  Ref<Job> stalls;  ///< The holder of the permit, in this pool, on which the submitter waits.
  bool was_stopped = false;  ///< The submitter was, and so cancelled the job.

 private:
  Ref<Job> job_;
  const ThreadHost* host_;
};

}  // namespace bulkhead::detail
