#include "bulkhead/detail/cancel/wait.hpp"

#include <mutex>
#include <string>

#include "runtime/threads/inbox.hpp"

namespace bulkhead::detail {

bool Wait::begin() {
  BULKHEAD_ASSERT(!listening_ && home.executor != nullptr);
  if (scope == nullptr || scope->tree == nullptr) return enlist();
  on_stop = [](StopListener& listener, Status reason) noexcept {
    auto& self = static_cast<Wait&>(listener);
    if (!self.stoppable_ || !self.withdraw()) return;
    self.stopped_ = reason;
    self.dispatch();
  };
  describe = [](const StopListener& listener) {
    const auto& self = static_cast<const Wait&>(listener);
    Completion* future = self.future();
    return WaitInfo{self.source(), future, future != nullptr ? self.scope : nullptr};
  };
  std::unique_lock locked(scope->tree->lock);
  // A wait that ignores stops listens too, so that a dump finds it.
  if (const Status stop = scope->listen_locked(*this); stop != Status::ok) {
    if (stoppable_) stopped_ = stop;
    locked.unlock();  // Once enlisted, the waiter may end its job and free the lock.
    return !stoppable_ && enlist();
  }
  listening_ = true;
  try {
    if (enlist()) return true;
  } catch (...) {
    scope->unlisten_locked(*this);
    listening_ = false;
    throw;
  }
  scope->unlisten_locked(*this);
  listening_ = false;
  return false;
}

Status Wait::end() noexcept {
  if (std::exchange(listening_, false)) scope->unlisten(*this);
  return stopped_;
}

bool Wait::begin_for(Executor& executor) {
  scope = this_thread.scope;
  home = {&executor, {}};
  return begin();
}

void Wait::block(Duration limit) {
  Inbox inbox;
  if (!begin_for(inbox)) return;
  const bool unlimited = limit == Duration::never();
  const TimePoint until = unlimited ? TimePoint::max() : limit.after(TimePoint::clock::now());
  if (inbox.take(until) == nullptr && !withdraw()) inbox.take();
}

void require_may_block(const char* call, const char* instead) {
  if (this_thread.role == Role::compute) {
    throw UsageError(std::string(call) + " would block a compute worker: use " + instead);
  }
}

}  // namespace bulkhead::detail
