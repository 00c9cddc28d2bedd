#include "bulkhead/detail/scheduler/branches.hpp"

#include "bulkhead/when_all.hpp"

namespace bulkhead::detail {

void throw_nothing_to_race() { throw UsageError("when_any needs at least one piece of work"); }

bool BranchGroup::start_many(std::span<Branch> branches, std::coroutine_handle<> parent,
                             StopOn stop_on) noexcept {
  open(branches, parent, stop_on);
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
    if (!is_last_out(group.unfinished_, branch.credit)) return;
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
