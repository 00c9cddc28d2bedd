#include "bulkhead/detail/branches.hpp"

#include "bulkhead/detail/work_queues.hpp"
#include "runtime/scheduler/offer.hpp"

namespace bulkhead::detail {

/// Offers the later halves of its span, farthest first, so the newest is always the next sibling.
[[gnu::always_inline]] inline void BranchGroup::hand_out(Branch& branch,
                                                         std::size_t span) noexcept {
  BranchGroup& group = *branch.group;
  branch.run = &end_branch;
  branch.task.promise->on_end = &branch;
  while (span > 1) {
    const std::size_t half = span / 2;
    span -= half;
    Branch& later = (&branch)[span];
    later.run = &begin_branch;
    later.scope = &group.scope_;
    later.group = &group;
    later.span = half;
    later.credit = 1;
    offer_runnable(later);
  }
}

/// Pops the next sibling, if there is one and no thief has it, and gives it this one's credit.
[[gnu::always_inline]] inline bool BranchGroup::take_next(Branch& branch) noexcept {
  Branch* next = &branch + 1;
  WorkQueues* queues = this_thread.queues;
  if (queues == nullptr || next == std::to_address(branch.group->branches_.end()) ||
      queues->runnables.peek() != next || !queues->runnables.pop()) [[unlikely]] {
    return false;
  }
  next->credit += branch.credit;
  return true;
}

bool BranchGroup::start(std::span<Branch> branches, std::coroutine_handle<> parent,
                        StopOn stop_on) noexcept {
  scope_.nest_in(this_thread.scope);
  this_thread.scope = &scope_;
  parent_ = parent;
  branches_ = branches;
  stop_on_ = stop_on;
  unfinished_.store(branches.size(), relaxed);
  Branch* branch = branches.data();
  branch->group = this;
  branch->credit = 1;
  // The common case in one loop. Anything else is left to the trampoline and `end_branch`.
  for (std::size_t span = branches.size();; span = (++branch)->span) {
    hand_out(*branch, span);
    call_or_defer(branch->task.coroutine);  // Unless it ends in this call, `this` may be gone.
    if (this_thread.run_next != branch) return true;
    if (branch->task.promise->error || stop_on == StopOn::first_end) return true;
    const bool is_last = branch == &branches.back();
    if (!is_last && !take_next(*branch)) return true;
    this_thread.run_next = nullptr;
    if (is_last) break;
  }
  this_thread.scope = scope_.parent();
  return false;
}

void BranchGroup::begin_branch(Runnable& runnable) noexcept {
  auto& branch = static_cast<Branch&>(runnable);
  hand_out(branch, branch.span);
  this_thread.resume_next = branch.task.coroutine;
}

void BranchGroup::end_branch(Runnable& runnable) noexcept {
  auto& branch = static_cast<Branch&>(runnable);
  BranchGroup& group = *branch.group;
  if (branch.task.promise->error || group.stop_on_ == StopOn::first_end) [[unlikely]] {
    group.stop_others(branch);
  }
  if (branch.credit != group.branches_.size()) {
    if (take_next(branch)) return begin_branch((&branch)[1]);
    const std::size_t credit = branch.credit;
    note_release(&group);
    // Each branch releases its work to the last. For the others, the group may be gone after this.
    if (group.unfinished_.fetch_sub(credit, acq_rel) != credit) return;
    note_acquire(&group);
  }
  this_thread.scope = group.scope_.parent();
  this_thread.resume_next = group.parent_;
}

void BranchGroup::stop_others(Branch& branch) noexcept {
  std::size_t none = nobody;
  const auto index = static_cast<std::size_t>(&branch - branches_.data());
  if (stopper_.compare_exchange_strong(none, index, relaxed)) {
    scope_.stop(Status::cancelled);
  } else if (stop_on_ == StopOn::first_failure) {
    report_unobserved(branch.task.promise->error);
  }
}

void BranchGroup::throw_failure() const {
  std::rethrow_exception(branches_[stopper()].task.promise->error);
}

}  // namespace bulkhead::detail
