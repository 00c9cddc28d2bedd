#include "bulkhead/detail/scheduler/branches.hpp"

#include "bulkhead/when_all.hpp"

namespace bulkhead::detail {

void throw_nothing_to_race() { throw UsageError("when_any needs at least one piece of work"); }

bool BranchGroup::start_many(StopOn stop_on) noexcept {
  const std::span<Branch> branches = branches_;
  Branch* branch = branches.data();
  for (std::size_t span = branches.size(); call(*branch, span, stop_on); span = (++branch)->span) {
    if (branch == &branches.back()) return close();
    if (!take_next(*branch)) break;
    this_thread.run_next = nullptr;
  }
  return true;
}

void BranchGroup::begin_branch(Runnable& runnable) noexcept {
  auto& branch = static_cast<Branch&>(runnable);
  BranchGroup& group = *branch.group;
  if (group.scope_.is_stopped()) [[unlikely]] {
    return group.begin_after_stop(branch, branch.span);
  }
  hand_out(branch, branch.span);
  this_thread.resume_next = branch.task.coroutine;
}

/// Skips along the span, without offering it to anybody, up to the first task that has to run.
/// Leaves that task, or else the end of the last branch, to the trampoline.
void BranchGroup::begin_after_stop(Branch& first, std::size_t span) noexcept {
  Branch* branch = &first;
  for (; is_skippable(branch->task.promise->kind); --span) {
    note_skipped(*branch);
    if (span == 1) {
      branch->run = &end_branch;
      this_thread.run_next = branch;
      return;
    }
    const std::size_t credit = branch->credit;
    (++branch)->group = this;
    branch->credit = credit + 1;
  }
  hand_out(*branch, span);
  this_thread.resume_next = branch->task.coroutine;
}

/// A skipped branch counts as one that threw the stop, unless it would have caught it.
void BranchGroup::note_skipped(const Branch& branch) noexcept {
  if (stopper() != nobody) return;
  if (stop_on_ == StopOn::first_end || branch.task.promise->kind != TaskKind::gives_result) {
    become_stopper(branch);
  }
}

/// Orders no memory: the parent reads the stopper only after `is_last_out`.
bool BranchGroup::become_stopper(const Branch& branch) noexcept {
  std::size_t none = nobody;
  const auto index = static_cast<std::size_t>(&branch - branches_.data());
  return stopper_.compare_exchange_strong(none, index, relaxed);
}

void BranchGroup::end_branch(Runnable& runnable) noexcept {
  auto& branch = static_cast<Branch&>(runnable);
  BranchGroup& group = *branch.group;
  if (branch.task.promise->error || group.stop_on_ == StopOn::first_end) [[unlikely]] {
    group.stop_others(branch);
  }
  profile_point(AtPoint::arrive, &group);
  if (branch.credit != group.branches_.size()) {
    if (group.has_next(branch) && take_next(branch)) {
      Runnable& next = (&branch)[1];
      profile_point(AtPoint::begin, &next);
      return begin_branch(next);
    }
    if (!is_last_out(group.unfinished_, branch.credit)) return;
    if (this_thread.queues != nullptr) this_thread.queues->note_join();
  }
  profile_point(AtPoint::wait_for, &group);
  this_thread.scope = group.scope_.parent();
  this_thread.resume_next = group.parent_;
}

void BranchGroup::stop_others(Branch& branch) noexcept {
  if (become_stopper(branch)) {
    scope_.stop(Status::cancelled);
  } else if (stop_on_ == StopOn::first_failure) {
    report_unobserved(branch.task.promise->error);
  }
}

void BranchGroup::throw_failure() const {
  const std::exception_ptr& error = branches_[stopper()].task.promise->error;
  std::rethrow_exception(error ? error : stop_error());
}

}  // namespace bulkhead::detail
