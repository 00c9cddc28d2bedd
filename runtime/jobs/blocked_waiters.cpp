#include "runtime/jobs/blocked_waiters.hpp"

#include <memory>

namespace bulkhead::detail {

void BlockedWaiters::mark(Job& job, Mark mark) {
  BlockedWaiters* waiters = of(job);
  if (waiters == nullptr) {
    auto fresh = std::make_unique<BlockedWaiters>();
    if (job.blocked_waiters.compare_exchange_strong(waiters, fresh.get(), acq_rel, acquire)) {
      waiters = fresh.release();
    }
  }
  const Locked locked(waiters->lock_);
  for (const Mark& old : waiters->marks_) {
    if (old.thread.get() == mark.thread.get()) return;
  }
  std::erase_if(waiters->marks_,
                [&](const Mark& old) { return old.thread->host() == mark.thread->host(); });
  waiters->marks_.push_back(std::move(mark));
  waiters->version_.fetch_add(1, relaxed);
}

std::optional<BlockedWaiters::Mark> BlockedWaiters::find(const Job& job,
                                                         const ThreadHost& host) noexcept {
  const BlockedWaiters* waiters = of(job);
  if (waiters == nullptr) return std::nullopt;
  const Locked locked(waiters->lock_);
  for (const Mark& mark : waiters->marks_) {
    if (mark.thread->host() == &host && !mark.thread->has_left()) return mark;
  }
  return std::nullopt;
}

void BlockedWaiters::pass_on(const StopScope& scope, Completion& awaited,
                             const ThreadHost* except) noexcept {
  const BlockedWaiters* waiters = of(static_cast<const Job&>(*scope.job));
  if (waiters == nullptr) return;
  // One at a time, since `follow` takes other locks. A mark that moves meanwhile changes `version`.
  for (std::size_t index = 0;; ++index) {
    Mark mark{};
    {
      const Locked locked(waiters->lock_);
      if (index >= waiters->marks_.size()) return;
      mark = waiters->marks_[index];
    }
    if (mark.thread->has_left() || mark.thread->host() == except) continue;
    mark.thread->follow(
        {Ref<Completion>::share(&awaited), {}, mark.is_owned, scope.deadline != TimePoint::max()});
  }
}

void BlockedWaiters::ask_to_follow(const Job& job) noexcept {
  const BlockedWaiters& waiters = *of(job);
  const Locked locked(waiters.lock_);
  for (const Mark& mark : waiters.marks_) mark.thread->ask_to_follow();
}

}  // namespace bulkhead::detail
