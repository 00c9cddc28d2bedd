#include "bulkhead/detail/scheduler/foreign.hpp"

#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/detail/probes/dependencies.hpp"

namespace bulkhead::detail {

void ForeignWait::begin(std::coroutine_handle<> task) noexcept {
  capture(task);
  profile_point(AtPoint::fork, static_cast<Runnable*>(this));
  describe = [](const StopListener& /*self*/) { return WaitInfo{"another library"}; };
  waiter = task.address();
  scope->job->unstoppable.add(*this);
}

void ForeignWait::end() noexcept {
  if (list == nullptr) return;
  ListenerList::remove(*this);
  list = nullptr;
}

}  // namespace bulkhead::detail
