#pragma once

#include <cstdint>
#include <exception>
#include <span>

#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/detail/scheduler/work_queues.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead::detail {

class BranchGroup;

/// One child of `when_all` or `when_any`. Only `task` is set before the group starts it.
struct Branch : Runnable {
  Branch() noexcept {}  // NOLINT(modernize-use-equals-default): leaves the rest uninitialised

  union {
    TaskHandle task;
  };
  BranchGroup* group;
  std::size_t span;    ///< This branch and the unstarted ones after it that it must hand out.
  std::size_t credit;  ///< Ended branches that it answers for, itself included.
};

/// Runs tasks side by side in a scope of their own, and resumes the parent after the last.
///
/// Invariant: `unfinished_` is the sum of the credits of the branches still to end. A branch that
/// pops its next sibling passes its credit on, so a group that nobody stole from needs no atomic.
///
/// Once the scope is stopped, a branch that `is_skippable` ends without its task having begun.
class BranchGroup {
 public:
  static constexpr std::size_t nobody = ~std::size_t{0};
  enum class StopOn : unsigned char { first_failure, first_end };

  BranchGroup() noexcept {}  // NOLINT(modernize-use-equals-default): `start` sets the rest

  /// False if all of them have ended already, so that the parent need not suspend. Only that common
  /// case is handled in this call: anything else is left to the trampoline and `end_branch`.
  template <std::size_t Count>
  [[gnu::always_inline]] bool start(std::span<Branch, Count> branches,
                                    std::coroutine_handle<> parent, StopOn stop_on) noexcept {
    open(branches, parent, stop_on);
    if constexpr (Count == 2) {
      if (!call(branches[0], 2, stop_on) || !take_next(branches[0])) return true;
      this_thread.run_next = nullptr;
      return !call(branches[1], 1, stop_on) || close();
    } else {
      return start_many(stop_on);
    }
  }

  /// For the parent, when it goes on. The group itself may outlive the parent's scope, as a
  /// parameter of a finished coroutine does.
  void leave_parent() noexcept { scope_.close(); }

  /// The branch that stopped the others.
  std::size_t stopper() const noexcept { return stopper_.load(relaxed); }

  void rethrow_first_failure() const {
    if (stopper() != nobody) [[unlikely]] {
      throw_failure();
    }
  }

  /// Why branches were skipped, and the exception for that. Only if some were.
  Status stop_reason() const noexcept { return scope_.stop_reason(); }
  std::exception_ptr stop_error() const noexcept { return scope_.stop_error(stop_reason()); }

  /// Given what follows the end of a task that is under way: the parent, if that task is a branch.
  static std::coroutine_handle<> parent_of(const Runnable& on_end) noexcept {
    return on_end.run == &end_branch ? static_cast<const Branch&>(on_end).group->parent_ : nullptr;
  }

 private:
  friend struct DebugLayout;

  bool start_many(StopOn stop_on) noexcept;

  [[gnu::always_inline]] void open(std::span<Branch> branches, std::coroutine_handle<> parent,
                                   StopOn stop_on) noexcept {
    BULKHEAD_ASSERT(!branches.empty() && this_thread.scope != nullptr);
    scope_.fork_from(*this_thread.scope);
    this_thread.scope = &scope_;
    parent_ = parent;
    branches_ = branches;
    stop_on_ = stop_on;
    unfinished_.store(branches.size(), relaxed);
    branches[0].group = this;
    branches[0].credit = 1;
  }

  /// True if the branch ended in this call and stops nobody. If not, the group may be gone.
  [[gnu::always_inline]] bool call(Branch& branch, std::size_t span, StopOn stop_on) noexcept {
    if (scope_.is_stopped()) [[unlikely]] {
      begin_after_stop(branch, span);
      return false;
    }
    hand_out(branch, span);
    call_or_defer(branch.task.coroutine);
    return this_thread.run_next == &branch && stop_on == StopOn::first_failure &&
           !branch.task.promise->error;
  }

  bool close() noexcept {
    this_thread.run_next = nullptr;
    this_thread.scope = scope_.parent();
    return false;
  }

  static void begin_branch(Runnable& runnable) noexcept;
  static void end_branch(Runnable& runnable) noexcept;
  inline static void hand_out(Branch& branch, std::size_t span) noexcept;
  bool has_next(const Branch& branch) const noexcept { return &branch != &branches_.back(); }
  inline static bool take_next(Branch& branch) noexcept;
  void begin_after_stop(Branch& first, std::size_t span) noexcept;
  void note_skipped(const Branch& branch) noexcept;
  bool become_stopper(const Branch& branch) noexcept;
  void stop_others(Branch& branch) noexcept;
  [[noreturn]] void throw_failure() const;

  StopScope scope_;
  // In unions, which leave them unset until `open`.
  union {
    std::coroutine_handle<> parent_;
  };
  union {
    std::span<Branch> branches_;
  };
  std::atomic<std::size_t> unfinished_{0};
  std::atomic<std::size_t> stopper_{nobody};
  StopOn stop_on_;
};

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

/// Pops the next sibling, which must exist, if no thief has it, and gives it this one's credit.
[[gnu::always_inline]] inline bool BranchGroup::take_next(Branch& branch) noexcept {
  BULKHEAD_ASSERT(branch.group->has_next(branch));
  Branch* next = &branch + 1;
  WorkQueues* queues = this_thread.queues;
  if (queues == nullptr || queues->runnables.newest() != next || !queues->runnables.pop())
      [[unlikely]] {
    return false;
  }
  next->credit += branch.credit;
  return true;
}

}  // namespace bulkhead::detail
