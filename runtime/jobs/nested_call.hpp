#pragma once

#include <string>
#include <utility>

#include "runtime/jobs/blocked_waiters.hpp"

namespace bulkhead::detail {

/// While it lives, the current job is running `callee` on its own stack. That is a wait like any
/// other to the threads that are blocked for the current job, and in a dump.
class NestedCall : private ListedWait {
 public:
  enum class Kind : bool { own_callee, guest };

  explicit NestedCall(Job& callee, Kind kind = Kind::own_callee) noexcept
      : ListedWait{{nullptr, &describe_call, {}, nullptr}, nullptr},
        callee_(Ref<Job>::share(&callee)),
        tree_owner_(Ref<Job>::share(static_cast<Job*>(callee.root.tree))),
        scope_(current_job() != nullptr ? this_thread.scope : nullptr),
        kind_(kind) {
    if (scope_ == nullptr) return;
    scope_->job->unstoppable.add(*this);
    // This thread can serve its own pool's jobs better than one that it may be running on top of.
    BlockedWaiters::pass_on(as_wait({}));
  }
  NestedCall(const NestedCall&) = delete;
  NestedCall& operator=(const NestedCall&) = delete;

  ~NestedCall() {
    if (scope_ != nullptr) ListenerList::remove(*this);
  }

 private:
  static WaitInfo describe_call(const StopListener& listener) {
    const auto& self = static_cast<const NestedCall&>(listener);
    return self.as_wait(self.callee_->describe());
  }

  WaitInfo as_wait(std::string text) const noexcept {
    return {std::move(text), callee_.get(), scope_, host_, false, kind_ == Kind::guest};
  }

  Ref<Job> callee_;
  Ref<Job> tree_owner_;  // A borrowed callee may end, and its borrower too, while this is listed.
  StopScope* scope_;
  Kind kind_;
  const ThreadHost* host_ = ThreadHost::of_this_thread;
};

}  // namespace bulkhead::detail
