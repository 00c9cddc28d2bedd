// How a task, another library's coroutine, or a thread waits for a future.

#include "bulkhead/detail/jobs/outcome_wait.hpp"

#include <optional>

#include "runtime/jobs/blocked_waiters.hpp"
#include "runtime/jobs/job_pool.hpp"
#include "runtime/jobs/walk.hpp"

namespace bulkhead::detail {
namespace {

void share_permits(Completion& awaited) noexcept {
  if (this_thread.scope->stop_reason() != Status::ok) return;  // They are about to be cancelled.
  walk_inputs(awaited, [](Completion& part) {
    Job* job = part.as_job();
    if (job == nullptr) return;
    if (Job* waiter = job->pool->enclosing_job()) job->pool->inherit(*job, waiter);
  });
}

class ThreadWait final : public CompletionWait {
 public:
  using CompletionWait::CompletionWait;

  /// Returns `ok`, even if the limit has passed, or else why the caller was stopped.
  Status block_until_ready(bool relays_stop, Duration limit = Duration::never()) {
    has_limit_ = limit != Duration::never();
    std::optional<BlockedThread::Visit> thread;
    try {
      if (current_job() != nullptr && ThreadHost::of_this_thread != nullptr && limit > Duration()) {
        thread.emplace(completion(), relays_stop,
                       has_limit_ ? limit.after(TimePoint::clock::now()) : TimePoint::max());
      }
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it waits like any thread
    }
    if (!thread) {
      if (!has_limit_) announce();
      block(limit);
    } else if (host_ = (*thread)->host(); begin_for(**thread)) {
      // The wait is listed by now, so no mark can come unseen.
      const ProfilePause blocked;
      (*thread)->follow_all();
      share_permits(completion());
      WaitInfo info;
      add_details(info);
      BlockedWaiters::pass_on(info);
      if ((*thread)->is_time_out((*thread)->next_mail()) && !withdraw()) (*thread)->next_mail();
    }
    return end();
  }

 private:
  void add_details(WaitInfo& info) const noexcept override {
    CompletionWait::add_details(info);
    info.host = host_;
    info.has_limit = has_limit_;
  }

  const ThreadHost* host_ = nullptr;
  bool has_limit_ = false;
};

}  // namespace

void CompletionWait::announce() noexcept {
  const Job* job = current_job();
  if (job == nullptr) return;
  share_permits(completion_);
  announced_at_ = BlockedWaiters::version(*job);
  if (announced_at_ != 0U) {
    BlockedWaiters::pass_on({.future = &completion_, .scope = this_thread.scope});
  }
}

bool CompletionWait::enlist() {
  if (announced_at_) {
    const auto& job = static_cast<const Job&>(*scope->job);
    // A thread that marked the job since then has not found this wait in its list.
    if (announced_at_ != BlockedWaiters::version(job)) {
      BlockedWaiters::pass_on_later({.future = &completion_, .scope = scope});
    }
  }
  using Attach = CompletionSlot<Callback>::Attach;
  const Attach result = completion_.slot.attach(*this);
  if (result == Attach::taken) throw UsageError("a future has one waiter at a time");
  return result == Attach::attached;
}

std::string CompletionWait::source() const { return completion_.describe(); }

void Completion::block_for(Duration limit) {
  if (ready()) return;
  pool->environment().services().process.require_current();
  const JobPool::InPlacePause pause;
  static_cast<void>(ThreadWait(*this).block_until_ready(false, limit));
}

Status Completion::block_for_outcome() {
  if (ready()) return Status::ok;
  pool->environment().services().process.require_current();
  const JobPool::InPlacePause pause;
  const Job* job = as_job();
  // Borrowed work shares its caller's stop already.
  const Status stop = ThreadWait(*this).block_until_ready(job == nullptr || !job->is_borrowed());
  if (stop == Status::ok || !pass_stop_on(stop)) return stop;
  ThreadWait rest(*this);
  rest.ignore_stop();
  return rest.block_until_ready(false);
}

bool OutcomeWait::suspend_task(std::coroutine_handle<> task) {
  if (completion().ready()) return suspend_if_slice_ends(task);
  announce();
  capture(task);
  run = [](Runnable& self) noexcept {
    if (!static_cast<OutcomeWait&>(self).wait_past_stop()) resume(self);
  };
  return begin() || wait_past_stop();
}

/// True if the wait goes on. It may then end on another thread at any moment.
bool OutcomeWait::wait_past_stop() noexcept {
  const Status stop = end();
  if (stop == Status::ok || is_past_stop_ || !completion().pass_stop_on(stop)) return false;
  is_past_stop_ = true;
  ignore_stop();
  return begin();
}

// Such a coroutine may outlive the job that started it, and may block. So it waits in no scope, and
// a callback thread resumes it.
bool OutcomeWait::suspend_foreign(std::coroutine_handle<> foreign) {
  struct ToCallbackThread final : Executor {
    void schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept override {
      for (Runnable* wait : batch) {
        static_cast<OutcomeWait*>(wait)->completion().pool->environment().slow_callbacks.post(
            *wait);
      }
    }
  };
  static constinit ToCallbackThread to_callback_thread;

  completion().pool->environment().services().process.require_current();
  if (current_job() != nullptr) share_permits(completion());
  is_foreign_ = true;
  coroutine = foreign;
  scope = nullptr;
  target = {&to_callback_thread, {}};
  run = [](Runnable& self) noexcept {
    const InScope outside_any_job(nullptr);
    static_cast<OutcomeWait&>(self).coroutine.resume();
  };
  return begin();
}

}  // namespace bulkhead::detail
