#include "bulkhead/unstarted_job.hpp"

#include "runtime/base/make_error.hpp"
#include "runtime/cancel/report.hpp"

namespace bulkhead {
namespace detail {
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
  if (!job_) return;
  job_->destroy_work();
  if (is_taken_) return;
  const auto error = detail::make_error<Cancelled>(
      "a shutdown handed it back unstarted, and it was neither submitted again nor dismissed");
  detail::report_in_context(job_->environment().services().reporter,
                            {pool(), name(), Status::cancelled, error}, job_->context.get());
}

std::string_view UnstartedJob::name() const noexcept { return job_ ? job_->name() : ""; }

std::string_view UnstartedJob::pool() const noexcept {
  return job_ ? job_->environment().name() : std::string_view();
}

Context UnstartedJob::context() const noexcept { return job_ ? Context(job_->context) : Context(); }

Task<> UnstartedJob::operator()() && {
  if (!job_) throw UsageError("this UnstartedJob has been moved from: submit it once only");
  is_taken_ = true;
  detail::Job& job = *job_;
  return detail::run_again(std::move(*this), job);
}

}  // namespace bulkhead
