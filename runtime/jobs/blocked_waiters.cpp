#include "runtime/jobs/blocked_waiters.hpp"

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>

#include "runtime/services/environment.hpp"

namespace bulkhead::detail {
namespace {

struct LateFollow : Runnable, Pooled {
  LateFollow(Ref<BlockedThread> blocked, BlockedThread::Edge missed) noexcept
      : Runnable{}, thread(std::move(blocked)), edge(std::move(missed)) {
    run = [](Runnable& runnable) noexcept {
      const std::unique_ptr<LateFollow> self(static_cast<LateFollow*>(&runnable));
      self->thread->follow(std::move(self->edge));
    };
  }

  Ref<BlockedThread> thread;
  BlockedThread::Edge edge;
};

}  // namespace

bool BlockedWaiters::mark(Job& job, Mark mark) {
  BlockedWaiters* waiters = of(job);
  if (waiters == nullptr) {
    auto fresh = std::make_unique<BlockedWaiters>();
    if (job.blocked_waiters.compare_exchange_strong(waiters, fresh.get(), seq_cst)) {
      waiters = fresh.release();
    }
  }
  const Locked locked(waiters->lock_);
  const auto is_same = [&](const Mark& old) { return old.thread.get() == mark.thread.get(); };
  const auto known = std::ranges::find_if(waiters->marks_, is_same);
  if (known != waiters->marks_.end() && known->path.shortcuts <= mark.path.shortcuts) return false;
  std::erase_if(waiters->marks_,
                [&](const Mark& old) { return is_same(old) || old.thread->has_left(); });
  waiters->marks_.push_back(std::move(mark));
  waiters->version_.fetch_add(1, seq_cst);
  return true;
}

std::optional<BlockedWaiters::Mark> BlockedWaiters::find(const Job& job,
                                                         const ThreadHost& host) noexcept {
  const BlockedWaiters* waiters = of(job);
  if (waiters == nullptr) return std::nullopt;
  const Locked locked(waiters->lock_);
  const Mark* nearest = nullptr;
  for (const Mark& mark : waiters->marks_) {
    if (mark.thread->host() != &host || mark.thread->has_left()) continue;
    if (nearest == nullptr || mark.path.shortcuts <= nearest->path.shortcuts) nearest = &mark;
  }
  return nearest != nullptr ? std::optional(*nearest) : std::nullopt;
}

std::vector<BlockedWaiters::Mark> BlockedWaiters::marks_to_pass_on(const WaitInfo& wait) {
  std::vector<Mark> marks;
  if (const BlockedWaiters* waiters = of(static_cast<const Job&>(*wait.scope->job))) {
    const Locked locked(waiters->lock_);
    std::ranges::copy_if(waiters->marks_, std::back_inserter(marks), [&](const Mark& mark) {
      return !mark.thread->has_left() && mark.thread->host() != wait.host;
    });
  }
  return marks;
}

void BlockedWaiters::pass_on(const WaitInfo& wait) noexcept try {
  for (const Mark& mark : marks_to_pass_on(wait)) {
    mark.thread->follow(BlockedThread::Edge::from(wait, mark.path));
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it waits for a thread
}

void BlockedWaiters::pass_on_later(const WaitInfo& wait) noexcept try {
  for (Mark& mark : marks_to_pass_on(wait)) {
    wait.scope->job->environment().callbacks.post(
        *new LateFollow(std::move(mark.thread), BlockedThread::Edge::lasting(wait, mark.path)));
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it waits for a thread
}

}  // namespace bulkhead::detail
