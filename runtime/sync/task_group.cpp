#include "bulkhead/task_group.hpp"

#include <memory>

#include "bulkhead/detail/probes/dependencies.hpp"
#include "bulkhead/this_task.hpp"

namespace bulkhead {

using detail::ChildPermits;
using detail::this_thread;

struct TaskGroup::Child : detail::SpawnedTask, detail::PooledObject {
  Child(TaskGroup& owner, Task<> task)
      : SpawnedTask{{&begin, &own_scope, nullptr, {}}, owner.run_task_},
        group(owner),
        work(std::move(task)),
        handle(detail::Access::handle(work)),
        permit(owner.permits_),
        own_scope(&owner.scope_) {}

  /// Null stands for the group's usual one, which needs no count.
  void set_context(detail::Ref<const detail::ContextValues> values) noexcept {
    context = std::move(values);
    own_scope.context = context ? context.get() : group.mark_.usual_context();
  }

  static void begin(Runnable& runnable) noexcept {
    auto& self = static_cast<Child&>(runnable);
    if (const Status stop = self.own_scope.stop_reason(); stop != Status::ok) {
      self.handle.promise->error = self.own_scope.stop_error(stop);
      return end(self);
    }
    self.run = &end;
    self.handle.promise->on_end = &self;
    self.handle.promise->kind = detail::TaskKind::spawned;
    this_thread.resume_next = self.handle.coroutine;
  }

  // A failure stops the group before the permit is free, so that nothing starts in its wake.
  static void end(Runnable& runnable) noexcept {
    auto* self = static_cast<Child*>(&runnable);
    TaskGroup& group = self->group;
    if (detail::Access::error(self->work))
      group.fail(std::exchange(self->handle.promise->error, nullptr));
    self->work = {};
    this_thread.scope = nullptr;
    delete self;
    group.leave();
  }

  TaskGroup& group;
  Task<> work;
  detail::TaskHandle handle;
  ChildPermits::Permit permit;
  detail::Ref<const detail::ContextValues> context;
  detail::StopScope own_scope;
};

TaskGroup::TaskGroup(const TaskGroupOptions& options) : permits_(options.limit) {
  if (options.limit == 0) throw UsageError("the limit of a task group is 0; it must be 1 or more");
}

Task<> TaskGroup::start(Task<> work) {
  this_task::throw_if_stopped();
  // The spawner may be a job that a stopped member has ceased to wait for, so it counts itself.
  const auto join = [this] {
    members_.join();
    return this;
  };
  const auto leaves = [](TaskGroup* group) { group->leave(); };
  std::unique_ptr<TaskGroup, decltype(leaves)> membership(join(), leaves);
  auto child = std::make_unique<Child>(*this, std::move(work));
  const bool has_permit = child->permit.try_take();
  const detail::ContextValues* context = detail::current_context();
  const bool inherits = !has_permit && mark_.is_in(context);
  // An heir keeps the marks of inner groups too, since their child may be the one waiting for it.
  child->set_context(inherits ? detail::Ref<const detail::ContextValues>::share(context)
                              : mark_.added_to(context));
  if (!has_permit && !inherits) co_await ChildPermits::Request(child->permit);
  scope_.throw_if_stopped();

  Child& started = *child.release();
  if (inherits) {
    join();
    co_await ChildPermits::Request(started.permit, started, target_);
  } else {
    membership.release()->target_.schedule(started);  // The child takes it over.
  }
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
  if (members_.leave_as_owner()) deserted_.raise();
  auto end = deserted_.wait("a task group");
  end.ignore_stop();
  co_await end;
  detail::profile_point(detail::AtPoint::wait_for, this);
}

void TaskGroup::cancel() noexcept {
  // The stop may let the last member go on while its caller, a job that it awaited, is still here.
  if (!members_.try_join()) return;
  // An earlier stop from outside cut work short, which the caller must still hear of.
  if (scope_.stop_reason() == Status::ok) cancelled_.store(true);
  scope_.stop(Status::cancelled);
  leave();
}

void TaskGroup::fail(std::exception_ptr error) noexcept {
  if (cancelled_.load() && detail::status_of(error) == Status::cancelled) return;
  if (failed_.exchange(true, detail::relaxed)) return detail::report_unobserved(error);
  failure_ = std::move(error);
  scope_.stop(Status::cancelled);
}

void TaskGroup::leave() noexcept {
  detail::profile_point(detail::AtPoint::arrive, this);
  if (members_.leave()) deserted_.raise();
}

}  // namespace bulkhead
