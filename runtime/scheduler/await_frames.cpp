#include "runtime/scheduler/await_frames.hpp"

#include "bulkhead/detail/scheduler/branches.hpp"
#include "runtime/cancel/error_chains.hpp"

namespace bulkhead::detail {
namespace {

/// With room for the library's own tasks, which users are not shown.
constexpr std::size_t most_frames = 4 * longest_await_chain;

/// Null for the first task of a job.
const PromiseBase* awaiter_of_task(const PromiseBase& task) noexcept {
  if (task.is_spawned) return awaiter_of_task(*static_cast<SpawnedTask*>(task.on_end)->group_task);
  const std::coroutine_handle<> awaiter =
      task.on_end != nullptr ? BranchGroup::parent_of(*task.on_end) : task.parent;
  return PromiseBase::in_frame(awaiter.address());
}

AwaitFrames frames_from_task(const PromiseBase* task) {
  AwaitFrames frames;
  for (; task != nullptr && frames.size() < most_frames; task = awaiter_of_task(*task)) {
    frames.push_back({task, task->site});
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
