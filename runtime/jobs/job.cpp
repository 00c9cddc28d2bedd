#include "bulkhead/detail/jobs/job.hpp"

#include "bulkhead/unstarted_job.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead {
namespace detail {

Job::~Job() { delete extras; }

std::string_view Job::name() const noexcept {
  return extras != nullptr ? extras->name : std::string_view();
}

std::string_view Job::origin() const noexcept {
  const bool passed_on = is_step && extras->step->passed_on.load(acquire);
  return passed_on ? extras->step->origin : name();
}

void Job::stop(Status reason) noexcept {
  if (phase.load(acquire) == Phase::ended) return;
  root.stop(reason);
  pool->withdraw(*this, root.stop_reason());
}

Ref<Completion> Job::input(std::size_t index) noexcept {
  if (!is_step || index != 0) return {};
  const Locked locked(tree.lock);
  return extras->step->before;
}

namespace {

/// Awaits the coroutine of a job whose type is not known.
struct AwaitErased : NativeAwaitable, std::suspend_always {
  void await_suspend(std::coroutine_handle<> parent) const noexcept {
    task.promise->parent = parent;
    this_thread.resume_next = task.coroutine;
  }

  TaskHandle task;
};

Task<> run_again(UnstartedJob owner, Job& job) {
  const Context::Guard context = owner.context().enter();
  AwaitErased erased;
  erased.task = job.invoke();
  if (!erased.task.coroutine) co_return;
  co_await erased;
  job.collect();
}

}  // namespace
}  // namespace detail

UnstartedJob::~UnstartedJob() {
  if (job_) job_->destroy_work();
}

std::string_view UnstartedJob::name() const noexcept { return job_ ? job_->name() : ""; }

std::string_view UnstartedJob::pool() const noexcept {
  return job_ ? job_->pool->name() : std::string_view();
}

Context UnstartedJob::context() const noexcept { return job_ ? Context(job_->context) : Context(); }

Task<> UnstartedJob::operator()() && {
  if (!job_) throw UsageError("this UnstartedJob has been moved from: submit it once only");
  detail::Job& job = *job_;
  return detail::run_again(std::move(*this), job);
}

}  // namespace bulkhead
