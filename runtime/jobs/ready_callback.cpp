#include "bulkhead/detail/jobs/ready_callback.hpp"

#include "runtime/cancel/report.hpp"
#include "runtime/jobs/job_pool.hpp"

namespace bulkhead::detail {

void ReadyCallback::start(Ref<Completion> completion) noexcept {
  completion_ = std::move(completion);
  run = [](Runnable& runnable) noexcept {
    const std::unique_ptr<ReadyCallback> self(static_cast<ReadyCallback*>(&runnable));
    Completion& done = *self->completion_;
    StopScope outside_any_job;
    outside_any_job.context = done.context.get();
    const InScope entered(&outside_any_job);
    // Without a pool there is no `on_error`, so an exception ends the program.
    if (done.pool == nullptr) return self->call(done);
    const Environment& pool = done.pool->environment();
    call_hook(pool.services().reporter, pool.name(), "on_ready", [&] { self->call(done); });
  };
  if (!completion_->observe(*this)) run(*this);
}

}  // namespace bulkhead::detail
