#include "bulkhead/detail/cancel/wait.hpp"

#include <string>

#include "runtime/threads/inbox.hpp"

namespace bulkhead::detail {

bool Wait::begin() {
  BULKHEAD_ASSERT(!listening_ && target.executor != nullptr);
  if (scope == nullptr || scope->tree == nullptr) return enlist();
  on_stop = [](StopListener& listener, Status reason) noexcept {
    auto& self = static_cast<Wait&>(listener);
    if (!self.withdraw()) return;
    self.stopped_ = reason;
    self.dispatch();
  };
  describe = [](const StopListener& listener) {
    const auto& self = static_cast<const Wait&>(listener);
    WaitInfo info{self.source()};
    self.add_details(info);
    return info;
  };
  const Locked locked(scope->tree->lock);
  if (!stoppable_) {
    scope->job->unstoppable.push_back(*this);
  } else if (const Status stop = scope->listen_locked(*this); stop != Status::ok) {
    stopped_ = stop;
    return false;
  }
  listening_ = true;
  try {
    if (enlist()) return true;
  } catch (...) {
    stop_listening();
    throw;
  }
  stop_listening();
  return false;
}

/// Under the tree's lock.
void Wait::stop_listening() noexcept {
  listening_ = false;
  stoppable_ ? scope->unlisten_locked(*this) : scope->job->unstoppable.remove(*this);
}

Status Wait::end() noexcept {
  if (listening_) {
    const Locked locked(scope->tree->lock);
    stop_listening();
  }
  return stopped_;
}

bool Wait::begin_for(Executor& executor) {
  scope = this_thread.scope;
  target = {&executor, {}};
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
