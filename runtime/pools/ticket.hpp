#pragma once

#include "runtime/jobs/blocked_thread.hpp"
#include "runtime/pools/admission.hpp"

namespace bulkhead::detail {

/// What the submitter of a parked job waits for. Its status is `ok` once the job is in, and else
/// how the job ended. It owns no job, since any thread may be the last to drop it. As a `Runnable`
/// it is only ever listed.
class Ticket final : public Completion, public Runnable {
 public:
  /// `host` is the job's pool, if its threads may block.
  Ticket(Job& parked, Admission& admission, const ThreadHost* host) noexcept
      : Runnable{}, job(parked), admission_(admission), host_(host) {
    pool = parked.pool;
  }

  /// Lets the submitter go on. For whoever has taken the ticket from its job.
  void punch(Status outcome) noexcept { publish(outcome, nullptr); }

  void* value() noexcept override { return nullptr; }
  std::string_view origin() const noexcept override { return {}; }
  std::string describe() const override { return "room in a full pool"; }
  void stop(Status /*reason*/) noexcept override {}

  bool pass_stop_on(Status /*reason*/) noexcept override {
    was_stopped = true;
    job.cancel();
    return true;
  }

  /// Room may need the very thread that waits for the submitter, so the job waits alone. A thread
  /// of another pool may be part of a circle.
  void note_blocked(BlockedThread& thread) noexcept override {
    if (host_ == nullptr) return;
    if (thread.host() == host_) return admission_.let_submitter_go(*this);
    if (const Ref<Job> parked = admission_.parked_job(*this)) parked->note_blocked(thread);
  }

  // The submitter keeps these two alive for as long as it waits.
  Job& job;
  Job* stalls = nullptr;  ///< The holder of the permit, in this pool, on which it waits.

  bool is_parked = false;    ///< With its job. Under the lock of `Admission`.
  bool was_stopped = false;  ///< The submitter was, and so cancelled the job.

 private:
  Admission& admission_;
  const ThreadHost* host_;
};

/// What a submitter holds while it waits for room. Empty if it need not.
struct RoomWait {
  explicit operator bool() const noexcept { return static_cast<bool>(ticket); }

  Ref<Job> job;
  Ref<Ticket> ticket;
};

}  // namespace bulkhead::detail
