#include "bulkhead/detail/cancel/wait.hpp"

#include <mutex>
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
  if (!stoppable_) {
    scope->job->unstoppable.lock.lock();
    scope->job->unstoppable.add_locked(*this);
  } else if (const Status stop = scope->listen_and_lock(*this); stop != Status::ok) {
    stopped_ = stop;
    return false;
  }
  const std::lock_guard locked(list->lock, std::adopt_lock);
  const auto leave_list = [this] {
    listening_ = false;
    list->listeners.remove(*this);
  };
  listening_ = true;
  try {
    if (enlist()) return true;
  } catch (...) {
    leave_list();
    throw;
  }
  leave_list();
  return false;
}

bool Wait::suspend(std::coroutine_handle<> waiter) {
  capture(waiter);
  return begin() || suspend_if_slice_ends(waiter);
}

void Wait::stop_listening() noexcept {
  ListenerList::remove(*this);
  listening_ = false;
}

void Wait::throw_stop() const { std::rethrow_exception(scope->stop_error(stopped_)); }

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
