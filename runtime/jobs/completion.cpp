#include "bulkhead/detail/jobs/completion.hpp"

#include <cstdio>

#include "bulkhead/future.hpp"
#include "runtime/base/text.hpp"
#include "runtime/pools/pool_core.hpp"
#include "runtime/threads/inbox.hpp"

namespace bulkhead::detail {
namespace {

/// Takes the observer's place in a future that was dropped. Never run.
Callback& nobody() noexcept {
  static Callback callback;
  return callback;
}

void report_if_failed(Completion& done) noexcept {
  if (done.status == Status::ok || done.status == Status::cancelled || done.pool == nullptr) return;
  if (const Job* job = done.as_job(); job != nullptr && job->is_accounted_for) return;
  report_in_context(done.pool->services().reporter,
                    {done.pool->name(), done.origin(), done.status, done.error},
                    done.context.get());
}

struct Report : Runnable, Pooled {
  explicit Report(Completion& from) noexcept
      : Runnable{&deliver, {}, {}, {}}, done(Ref<Completion>::share(&from)) {}

  static void deliver(Runnable& runnable) noexcept {
    const std::unique_ptr<Report> self(static_cast<Report*>(&runnable));
    report_if_failed(*self->done);
  }

  Ref<Completion> done;
};

enum class Visits : bool { all, unfinished };

/// Visits `first` and all that it waits for, each before its inputs.
template <class Visit>
void walk(Completion& first, Visit&& visit, Visits which = Visits::all) noexcept {
  // Those with more inputs to visit, and the index of the next. A chain of steps needs no entry.
  std::vector<std::pair<Ref<Completion>, std::size_t>> unfinished;
  Ref<Completion> held;
  for (Completion* current = &first; current != nullptr; current = held.get()) {
    Ref<Completion> next;
    if (which == Visits::all || current == &first || !current->ready()) {
      next = current->input(0);  // A visit may make it let go.
      visit(*current);
    }
    try {
      if (next && current->input(1)) unfinished.emplace_back(Ref<Completion>::share(current), 1);
    } catch (const std::bad_alloc&) {
      for (std::size_t i = 1; const auto input = current->input(i); ++i) walk(*input, visit, which);
    }
    while (!next && !unfinished.empty()) {
      auto& [owner, index] = unfinished.back();
      next = owner->input(index++);
      if (!next) unfinished.pop_back();
    }
    held = std::move(next);
  }
}

/// A blocking pool's thread in a wait for a future. The jobs of that pool that the future needs
/// run on this thread if they are queued, or find no other when they fall due, so nested waits
/// cannot starve the pool.
class Host {
 public:
  Host(Completion& awaited, Job& waiter) noexcept
      : awaited_(awaited), waiter_(waiter), pool_(*waiter.pool) {
    for_each_job([&](Job& job) {
      if (!job.is_step && !is_delayed(job)) return;
      try {
        guests_.push_back(Ref<Job>::share(&job));
        pool_.set_host(job, &inbox_);
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it waits for a thread
      }
    });
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  ~Host() {
    for (const Ref<Job>& guest : guests_) pool_.set_host(*guest, nullptr);
    while (Runnable* late = inbox_.take(TimePoint())) run(*late);
  }

  Status wait() {
    for (bool ran = true; ran && !awaited_.ready();) {
      ran = false;
      for_each_job([&](Job& job) { ran |= pool_.run_for(job, waiter_); });
    }
    awaited_.lend_place();
    Readiness readiness(awaited_);
    const bool waits = readiness.begin_for(inbox_);
    for (Runnable* next = nullptr; waits && (next = inbox_.take()) != &readiness;) run(*next);
    return readiness.end();
  }

 private:
  template <class Visit>
  void for_each_job(Visit&& visit) noexcept {
    walk(awaited_, [&](Completion& completion) {
      if (Job* job = completion.as_job(); job != nullptr && job->pool == &pool_) visit(*job);
    });
  }

  void run(Runnable& guest) noexcept { pool_.run_awaited(static_cast<Job&>(guest)); }

  Completion& awaited_;
  Job& waiter_;
  PoolCore& pool_;
  Inbox inbox_;
  std::vector<Ref<Job>> guests_;
};

}  // namespace

void Completion::publish(Status outcome, std::exception_ptr cause) noexcept {
  status = outcome;
  error = std::move(cause);
  Callback* observer = slot.publish();
  if (observer == &nobody()) {
    if (this_thread.role != Role::service) return report_if_failed(*this);
    try {
      pool->callbacks.post(*new Report(*this));
    } catch (const std::bad_alloc&) {
      std::fputs("bulkhead: a job timed out, and there is no memory to report it\n", stderr);
    }
  } else if (observer != nullptr) {
    observer->dispatch();
  }
}

void Completion::abandon() noexcept {
  if (slot.attach(nobody()) == CompletionSlot<Callback>::Attach::already_done) {
    report_if_failed(*this);
  }
}

void Completion::cancel() noexcept {
  if (pool != nullptr && !pool->services().process.is_current()) return;
  walk(*this, [](Completion& completion) { completion.stop(Status::cancelled); });
}

bool Completion::stop_operations(Status reason) noexcept {
  bool has_operations = false;
  bool has_other_work = false;
  walk(
      *this,
      [&](Completion& part) {
        if (Job* job = part.as_job()) {
          (job->settle(Release::at_stop) == Release::at_end ? has_operations : has_other_work) =
              true;
        } else if (!part.input(0) && !part.ready()) {
          has_other_work = true;  // A promise.
        }
      },
      Visits::unfinished);
  if (!has_operations) return false;
  if (!has_other_work) {
    walk(*this, [&](Completion& part) { part.stop(reason); }, Visits::unfinished);
    return true;
  }
  // Other work may run on, so there will be no value. Only a combination can end without it.
  if (as_combination() == nullptr) return false;
  walk(
      *this,
      [&](Completion& part) {
        if (Combination* combination = part.as_combination()) {
          combination->give_up(&part == this ? reason : Status::cancelled);
        }
      },
      Visits::unfinished);
  cancel();
  return true;
}

void Completion::lend_place() noexcept {
  if (current_job() == nullptr) return;
  walk(*this, [](Completion& completion) {
    Job* job = completion.as_job();
    if (job == nullptr) return;
    if (Job* waiter = job->pool->enclosing_job()) job->pool->lend(*job, *waiter);
  });
}

Status Completion::block(Duration limit) {
  if (ready()) return Status::ok;
  if (pool != nullptr) pool->services().process.require_current();
  Job* waiter = current_job();
  if (waiter != nullptr && limit == Duration::never()) {
    if (this_thread.role == Role::blocking && waiter->pool->may_block()) {
      return Host(*this, *waiter).wait();
    }
    lend_place();
  }
  Readiness wait(*this);
  wait.block(limit);
  return wait.end();
}

void Completion::block_past_stop() {
  Readiness wait(*this);
  wait.ignore_stop();
  wait.block();
  static_cast<void>(wait.end());
}

bool CompletionWait::enlist() {
  using Attach = CompletionSlot<Callback>::Attach;
  const Attach result = completion_.slot.attach(*this);
  if (result == Attach::taken) throw UsageError("a future has one waiter at a time");
  return result == Attach::attached;
}

std::string CompletionWait::source() const {
  const Job* job = completion_.as_job();
  if (job == nullptr) return "a future";
  return job_label(job->name()) + " in pool " + in_quotes(job->pool->name());
}

std::exception_ptr give_up(Completion& completion, Status reason) noexcept {
  completion.cancel();
  completion.abandon();
  completion.observed = true;
  return this_thread.scope->stop_error(reason);
}

void throw_spent_future() {
  throw UsageError("this future is empty: its outcome can be taken, or passed on, only once");
}

}  // namespace bulkhead::detail
