#include "bulkhead/detail/jobs/completion.hpp"

#include <cstdio>

#include "bulkhead/future.hpp"
#include "runtime/cancel/report.hpp"
#include "runtime/jobs/job_pool.hpp"
#include "runtime/jobs/walk.hpp"

namespace bulkhead::detail {
namespace {

/// Stands for the observer of a future that was dropped. Never run.
Callback& nobody() noexcept {
  static Callback callback;
  return callback;
}

void report_if_failed(Completion& done) noexcept {
  if (done.status == Status::ok || done.status == Status::cancelled || done.pool == nullptr) return;
  if (const Job* job = done.as_job(); job != nullptr && job->delivery == Delivery::both) return;
  const Environment& pool = done.pool->environment();
  report_with_chain(pool.services().reporter, {pool.name(), done.origin(), done.status, done.error},
                    done.context.get(), done.as_job());
}

struct Report : Runnable, Pooled {
  explicit Report(Completion& from) noexcept : Runnable{}, done(Ref<Completion>::share(&from)) {
    run = [](Runnable& runnable) noexcept {
      const std::unique_ptr<Report> self(static_cast<Report*>(&runnable));
      report_if_failed(*self->done);
    };
  }

  Ref<Completion> done;
};

}  // namespace

void Completion::publish(Status outcome, std::exception_ptr cause) noexcept {
  status = outcome;
  error = std::move(cause);
  profile_point(AtPoint::fork, &slot);
  Callback* observer = slot.publish();
  if (observer == &nobody()) {
    if (this_thread.role != Role::service) return report_if_failed(*this);
    try {
      pool->environment().callbacks.post(*new Report(*this));
    } catch (const std::bad_alloc&) {
      std::fputs("bulkhead: a job timed out, and there is no memory to report it\n", stderr);
    }
  } else if (observer != nullptr) {
    observer->dispatch();
  }
}

bool Completion::observe(Callback& observer) noexcept {
  if (ready()) return false;
  observer.target = pool->in_place();
  has_callback.store(true, relaxed);
  return slot.attach(observer) == CompletionSlot<Callback>::Attach::attached;
}

void Completion::abandon() noexcept {
  if (slot.attach(nobody()) == CompletionSlot<Callback>::Attach::already_done) {
    report_if_failed(*this);
  }
}

void Completion::cancel() noexcept {
  if (pool != nullptr && !pool->environment().services().process.is_current()) return;
  walk_inputs(*this, [](Completion& part) { part.stop(Status::cancelled); });
}

bool Completion::pass_stop_on(Status reason) noexcept {
  bool has_operations = false;
  bool has_other_work = false;
  walk_inputs(*this, [&](Completion& part) {
    if (Job* job = part.as_job()) {
      const bool is_operation = job->state.settle(Release::at_stop) == Release::at_end;
      (is_operation ? has_operations : has_other_work) = true;
    } else if (!part.input(0) && !part.ready()) {
      has_other_work = true;  // A promise.
    }
  });
  // If no work at all is unfinished, the outcome is on its way, and may be an operation's value.
  if (!has_other_work || !has_operations) {
    walk_inputs(*this, [&](Completion& part) {
      if (Combination* combination = part.as_combination())
        combination->note_answer(!has_other_work);
      if (!has_other_work) part.stop(reason);
    });
    return !has_other_work;
  }
  // Other work may run on, so there will be no value. Only a combination can end without it.
  if (as_combination() == nullptr) return false;
  walk_inputs(*this, [&](Completion& part) {
    if (Combination* combination = part.as_combination()) {
      combination->give_up(&part == this ? reason : Status::cancelled);
    }
  });
  cancel();
  return true;
}

std::exception_ptr cancel_for_waiter(Completion& completion, Status reason) noexcept {
  completion.cancel();
  completion.abandon();
  completion.observed = true;
  return this_thread.scope->stop_error(reason);
}

void throw_spent_future() {
  throw UsageError("this future is empty: its outcome can be taken, or passed on, only once");
}

}  // namespace bulkhead::detail
