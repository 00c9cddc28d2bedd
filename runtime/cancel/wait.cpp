#include "bulkhead/detail/cancel/wait.hpp"

#include <mutex>
#include <string>

#include "bulkhead/detail/probes/dependencies.hpp"
#include "runtime/threads/inbox.hpp"

namespace bulkhead::detail {

[[gnu::always_inline]] inline bool Wait::listen_and_enlist() {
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
  waiter = coroutine.address();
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

bool Wait::begin() {
  BULKHEAD_ASSERT(!listening_ && target.executor != nullptr);
  const Runnable* const point = this;
  profile_point(AtPoint::fork, point);
  if (listen_and_enlist()) return true;
  profile_point(AtPoint::forget, point);
  return false;
}

bool Wait::suspend(std::coroutine_handle<> task) {
  capture(task);
  return begin() || suspend_if_slice_ends(task);
}

void Wait::stop_listening() noexcept {
  ListenerList::remove(*this);
  listening_ = false;
}

void Wait::throw_stop() const { std::rethrow_exception(scope->stop_error(stopped_)); }

bool Wait::begin_for(Executor& executor) {
  scope = this_thread.scope;
  target = {&executor, {}};
  coroutine = {};
  return begin();
}

void Wait::block(Duration limit) {
  Inbox inbox;
  if (!begin_for(inbox)) return;
  const bool unlimited = limit == Duration::never();
  const TimePoint until = unlimited ? TimePoint::max() : limit.after(TimePoint::clock::now());
  {
    const ProfilePause blocked;
    if (inbox.take(until) == nullptr && !withdraw()) inbox.take();
  }
  profile_point(AtPoint::wait_for, static_cast<Runnable*>(this));
}

void require_may_block(const char* call, const char* instead) {
  if (this_thread.role == Role::compute) {
    throw UsageError(std::string(call) + " would block a compute worker: use " + instead);
  }
}

}  // namespace bulkhead::detail
