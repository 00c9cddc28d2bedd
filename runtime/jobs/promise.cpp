#include "bulkhead/detail/jobs/promise_state.hpp"

#include <stdexcept>

#include "runtime/base/make_error.hpp"
#include "runtime/jobs/job_pool.hpp"

namespace bulkhead::detail {

PromiseState::PromiseState(JobPool* owner, std::string name) : name_(std::move(name)) {
  if (owner == nullptr && current_job() == nullptr) {
    throw UsageError("outside a job, a Promise needs a pool: write Promise<T>(pool)");
  }
  pool = owner != nullptr ? owner : current_job()->pool;
  pool_owner = pool->share();
  context = Ref<const ContextValues>::share(current_context());
}

Ref<Completion> PromiseState::give_future() {
  if (future_given_.exchange(true)) throw UsageError("a Promise has one future: take it once");
  return Ref<Completion>::share(this);
}

bool PromiseState::fail(Status outcome, std::exception_ptr cause) noexcept {
  if (!slot.claim()) return false;
  publish(outcome, std::move(cause));
  return true;
}

void PromiseState::stop(Status reason) noexcept {
  if (!ready()) fail(reason, StopScope().stop_error(reason));
}

void PromiseState::disown() noexcept {
  if (!future_given_.load() && ready()) {
    abandon();
  } else if (!ready()) {
    fail(Status::failed,
         make_error<std::runtime_error>("the Promise was destroyed without a value or an error"));
  }
  drop();
}

}  // namespace bulkhead::detail
