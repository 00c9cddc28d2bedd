#pragma once

#include <cstdint>
#include <span>

#include "bulkhead/detail/scope.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead::detail {

class BranchGroup;

/// One child of `when_all` or `when_any`. Only `task` is set before the group starts it.
struct Branch : Runnable {
  Branch() noexcept {}  // NOLINT(modernize-use-equals-default): leaves the rest uninitialised

  TaskHandle task;
  BranchGroup* group;
  std::size_t span;    ///< This branch and the unstarted ones after it that it must hand out.
  std::size_t credit;  ///< Ended branches that it answers for, itself included.
};

/// Runs tasks side by side in a scope of their own, and resumes the parent after the last.
///
/// Invariant: `unfinished_` is the sum of the credits of the branches still to end. A branch that
/// pops its next sibling passes its credit on, so a group that nobody stole from needs no atomic.
class BranchGroup {
 public:
  static constexpr std::size_t nobody = ~std::size_t{0};
  enum class StopOn : unsigned char { first_failure, first_end };

  BranchGroup() noexcept {}  // NOLINT(modernize-use-equals-default): `start` sets the rest

  /// False if all of them have ended already, so that the parent need not suspend.
  bool start(std::span<Branch> branches, std::coroutine_handle<> parent, StopOn stop_on) noexcept;

  /// The branch that stopped the others.
  std::size_t stopper() const noexcept { return stopper_.load(relaxed); }

  void rethrow_first_failure() const {
    if (stopper() != nobody) [[unlikely]] {
      throw_failure();
    }
  }

 private:
  static void begin_branch(Runnable& runnable) noexcept;
  static void end_branch(Runnable& runnable) noexcept;
  static void hand_out(Branch& branch, std::size_t span) noexcept;
  static bool take_next(Branch& branch) noexcept;
  void stop_others(Branch& branch) noexcept;
  [[noreturn]] void throw_failure() const;

  Scope scope_;
  std::coroutine_handle<> parent_;
  std::span<Branch> branches_;
  std::atomic<std::size_t> unfinished_{0};
  std::atomic<std::size_t> stopper_{nobody};
  StopOn stop_on_;
};

}  // namespace bulkhead::detail
