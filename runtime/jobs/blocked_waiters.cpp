#include "runtime/jobs/blocked_waiters.hpp"

#include <algorithm>
#include <memory>

namespace bulkhead::detail {

void BlockedWaiters::mark(Job& job, Mark mark, bool insists) {
  BlockedWaiters* waiters = of(job);
  if (waiters == nullptr) {
    auto fresh = std::make_unique<BlockedWaiters>();
    if (job.blocked_waiters.compare_exchange_strong(waiters, fresh.get(), acq_rel, acquire)) {
      waiters = fresh.release();
    }
  }
  const Locked locked(waiters->lock_);
  const auto is_same = [&](const Mark& old) { return old.thread.get() == mark.thread.get(); };
  if (!insists && std::ranges::any_of(waiters->marks_, is_same)) return;
  std::erase_if(waiters->marks_,
                [&](const Mark& old) { return is_same(old) || old.thread->has_left(); });
  waiters->marks_.push_back(std::move(mark));
  waiters->version_.fetch_add(1, relaxed);
}

std::optional<BlockedWaiters::Mark> BlockedWaiters::find(const Job& job,
                                                         const ThreadHost& host) noexcept {
  const BlockedWaiters* waiters = of(job);
  if (waiters == nullptr) return std::nullopt;
  const Locked locked(waiters->lock_);
  for (auto mark = waiters->marks_.rbegin(); mark != waiters->marks_.rend(); ++mark) {
    if (mark->thread->host() == &host && !mark->thread->has_left()) return *mark;
  }
  return std::nullopt;
}

void BlockedWaiters::pass_on(const StopScope& scope, Completion& awaited,
                             const ThreadHost* except) noexcept {
  const BlockedWaiters* waiters = of(static_cast<const Job&>(*scope.job));
  if (waiters == nullptr) return;
  std::vector<Mark> marks;  // A copy, since `follow` takes other locks.
  try {
    const Locked locked(waiters->lock_);
    marks = waiters->marks_;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it waits for a thread
  }
  for (const Mark& mark : marks) {
    if (mark.thread->has_left() || mark.thread->host() == except) continue;
    mark.thread->follow(BlockedThread::Edge::from(scope, mark.risk, awaited));
  }
}

void BlockedWaiters::ask_to_follow(const Job& job) noexcept {
  const BlockedWaiters& waiters = *of(job);
  const Locked locked(waiters.lock_);
  for (const Mark& mark : waiters.marks_) mark.thread->ask_to_follow();
}

}  // namespace bulkhead::detail
