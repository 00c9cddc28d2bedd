#include "bulkhead/task_group.hpp"

#include "bulkhead/this_task.hpp"

namespace bulkhead {

using detail::ContextValues;
using detail::this_thread;

struct TaskGroup::Child : detail::Runnable, detail::Pooled {
  Child(TaskGroup& owner, Task<> task, Semaphore::Permit permit)
      : Runnable{&begin, &own_scope, nullptr, {}},
        group(owner),
        work(std::move(task)),
        handle(detail::Access::handle(work)),
        place(std::move(permit)),
        context(owner.context_for_child()),
        own_scope(&owner.scope_) {
    own_scope.context = detail::Access::values(context);
  }

  static void begin(Runnable& runnable) noexcept {
    auto& self = static_cast<Child&>(runnable);
    if (const Status stop = self.own_scope.stop_reason(); stop != Status::ok) {
      self.handle.promise->error = self.own_scope.stop_error(stop);
      return end(self);
    }
    self.run = &end;
    self.handle.promise->on_end = &self;
    this_thread.resume_next = self.handle.coroutine;
  }

  // A failure stops the group before the place is free, so that nothing starts in its wake.
  static void end(Runnable& runnable) noexcept {
    auto* self = static_cast<Child*>(&runnable);
    TaskGroup& group = self->group;
    detail::Signal* lender = self->lender;
    if (detail::Access::error(self->work))
      group.fail(std::exchange(self->handle.promise->error, nullptr));
    self->work = {};
    this_thread.scope = nullptr;
    delete self;
    if (lender != nullptr) lender->raise();
    group.leave();
  }

  TaskGroup& group;
  Task<> work;
  detail::TaskHandle handle;
  Semaphore::Permit place;
  detail::Signal* lender = nullptr;  ///< Of the spawner on whose place it runs, if it has none.
  Context context;
  detail::StopScope own_scope;
};

TaskGroup::TaskGroup(const TaskGroupOptions& options)
    : places_(options.limit),
      mark_(std::make_shared<char>()),
      marked_(ContextValues::with(scope_.context, {mark_.get(), "", nullptr, mark_})) {
  if (options.limit == 0) throw UsageError("the limit of a task group is 0; it must be 1 or more");
}

bool TaskGroup::is_called_by_child() const noexcept {
  const ContextValues* values = this_thread.scope->context;
  return values != nullptr && values->find(mark_.get()) != nullptr;
}

Context TaskGroup::context_for_child() const {
  const ContextValues* values = this_thread.scope->context;
  if (values == scope_.context) return marked_;
  if (is_called_by_child()) return Context::current();
  return Context(ContextValues::with(values, {mark_.get(), "", nullptr, mark_}));
}

Task<> TaskGroup::start(Task<> work) {
  this_task::throw_if_stopped();
  Semaphore::Permit place = places_.try_acquire();
  // Children that waited for places could come to hold all of them.
  if (!place && !is_called_by_child()) place = co_await places_.acquire();
  scope_.throw_if_stopped();

  const bool lends = !place;
  detail::Signal ended;
  auto* child = new Child(*this, std::move(work), std::move(place));
  if (lends) child->lender = &ended;
  members_.fetch_add(1, detail::relaxed);
  home_.schedule(*child);
  if (!lends) co_return;
  auto end = ended.wait("a task group");
  end.ignore_stop();
  co_await end;
}

Task<> TaskGroup::run(Task<> body) {
  {
    const detail::InScope entered(&scope_);
    try {
      co_await body;
    } catch (...) {
      fail(std::current_exception());
    }
  }
  leave();
  auto end = deserted_.wait("a task group");
  end.ignore_stop();
  co_await end;
  if (failure_) std::rethrow_exception(failure_);
}

void TaskGroup::cancel() noexcept {
  // An earlier stop from outside cut work short, which the caller must still hear of.
  if (scope_.stop_reason() == Status::ok) cancelled_.store(true);
  scope_.stop(Status::cancelled);
}

void TaskGroup::fail(std::exception_ptr error) noexcept {
  if (cancelled_.load() && detail::status_of(error) == Status::cancelled) return;
  if (failed_.exchange(true, detail::relaxed)) return detail::report_unobserved(error);
  failure_ = std::move(error);
  scope_.stop(Status::cancelled);
}

void TaskGroup::leave() noexcept {
  if (detail::is_last_out(members_)) deserted_.raise();
}

}  // namespace bulkhead
