#include "runtime/scheduler/await_frames.hpp"

#include "bulkhead/detail/scheduler/branches.hpp"
#include "runtime/cancel/error_chains.hpp"

namespace bulkhead::detail {
namespace {

/// Null for the first task of a job.
const PromiseBase* awaiter_of_task(const PromiseBase& task) noexcept {
  const Runnable* on_end = task.on_end;
  if (task.kind == TaskKind::spawned) {
    return awaiter_of_task(*static_cast<const SpawnedTask*>(on_end)->group_task);
  }
  const auto awaiter = on_end != nullptr ? BranchGroup::parent_of(*on_end) : task.parent;
  return PromiseBase::in_frame(awaiter.address());
}

AwaitFrames frames_from_task(const PromiseBase* task) {
  AwaitFrames frames;
  for (; task != nullptr && frames.size() < most_frames; task = awaiter_of_task(*task)) {
    const Runnable* on_end = task->on_end;
    const bool is_branch = on_end != nullptr && BranchGroup::parent_of(*on_end);
    frames.push_back({task, task->site, !is_branch && !is_begun_by_group(task->kind)});
  }
  return frames;
}

}  // namespace

AwaitFrames frames_from(void* frame) { return frames_from_task(PromiseBase::in_frame(frame)); }

void PromiseBase::unhandled_exception() noexcept {
  error = std::current_exception();
  const StopScope* scope = this_thread.scope;
  if (job_in(scope) == nullptr) return;
  try {
    ErrorChains::note(*scope->job, error, frames_from_task(this),
                      scope->stop_reason() != Status::ok);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it goes on without a chain
  }
}

}  // namespace bulkhead::detail
