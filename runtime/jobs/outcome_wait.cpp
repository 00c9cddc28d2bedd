#include "bulkhead/detail/jobs/completion.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {

bool OutcomeWait::suspend_task(std::coroutine_handle<> task) {
  if (completion().ready()) return suspend_if_slice_ends(task);
  capture(task);
  run = [](Runnable& self) noexcept {
    if (!static_cast<OutcomeWait&>(self).wait_past_stop()) resume(self);
  };
  return begin() || wait_past_stop();
}

/// True if the wait goes on. It may then end on another thread at any moment.
bool OutcomeWait::wait_past_stop() noexcept {
  const Status stop = end();
  if (stop == Status::ok || is_past_stop_ || !completion().stop_operations(stop)) return false;
  is_past_stop_ = true;
  return completion().slot.attach(*this) == CompletionSlot<Callback>::Attach::attached;
}

// Such a coroutine may outlive the job that started it, and may block. So it waits in no scope, and
// a courier resumes it.
bool OutcomeWait::suspend_foreign(std::coroutine_handle<> foreign) {
  struct ToCourier final : Executor {
    void schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept override {
      for (Runnable* wait : batch) {
        static_cast<OutcomeWait*>(wait)->completion().pool->slow_callbacks.post(*wait);
      }
    }
  };
  static constinit ToCourier to_courier;

  completion().pool->services().process.require_current();
  is_foreign_ = true;
  coroutine = foreign;
  home = {&to_courier, {}};
  run = [](Runnable& self) noexcept {
    const InScope outside_any_job(nullptr);
    static_cast<OutcomeWait&>(self).coroutine.resume();
  };
  return begin();
}

}  // namespace bulkhead::detail
