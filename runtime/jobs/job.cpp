#include "bulkhead/detail/jobs/job.hpp"

#include "runtime/base/text.hpp"
#include "runtime/cancel/error_chains.hpp"
#include "runtime/jobs/blocked_waiters.hpp"
#include "runtime/jobs/job_extras.hpp"
#include "runtime/jobs/job_pool.hpp"

namespace bulkhead::detail {

Job::~Job() {
  delete extras;
  delete error_chains;
  delete blocked_waiters.load(relaxed);
}

std::string_view Job::name() const noexcept {
  return extras != nullptr ? extras->name : std::string_view();
}

Environment& Job::environment() const noexcept { return pool->environment(); }

std::exception_ptr Job::refusal() const noexcept {
  return state.is(Phase::unwinding) ? error : nullptr;
}

std::string_view Job::origin() const noexcept {
  const bool passed_on = is_continuation() && extras->continuation->passed_on.load(acquire);
  return passed_on ? extras->continuation->origin : name();
}

void Job::stop(Status reason) noexcept {
  if (state.is(Phase::ended)) return;
  root.stop(reason);
  pool->withdraw(*this);
}

bool Job::pass_stop_on(Status reason) noexcept {
  if (!is_borrowed()) return Completion::pass_stop_on(reason);
  stop(reason);
  return true;
}

bool Job::depends_on_early_end() const noexcept {
  return may_end_early() || (is_continuation() && extras->continuation->follows_early_end);
}

void Job::note_blocked(BlockedThread& thread) noexcept { pool->note_blocked(*this, thread); }

std::string Job::describe() const {
  return job_label(name()) + " in pool " + in_quotes(environment().name());
}

Ref<Completion> Job::input(std::size_t index) noexcept {
  if (!is_continuation() || index != 0) return {};
  const Locked locked(lock);
  return extras->continuation->before;
}

}  // namespace bulkhead::detail
