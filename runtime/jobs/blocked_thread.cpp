#include "runtime/jobs/blocked_thread.hpp"

#include <memory>
#include <utility>

#include "runtime/jobs/blocked_waiters.hpp"
#include "runtime/jobs/job_pool.hpp"
#include "runtime/jobs/walk.hpp"

namespace bulkhead::detail {
namespace {

/// Does for a stopped waiter what it cannot while its thread runs a guest.
struct StopRelay : Runnable, Pooled {
  StopRelay(Completion& completion, Status why) noexcept
      : Runnable{}, awaited(Ref<Completion>::share(&completion)), reason(why) {
    run = [](Runnable& runnable) noexcept {
      const std::unique_ptr<StopRelay> self(static_cast<StopRelay*>(&runnable));
      if (!self->awaited->pass_stop_on(self->reason)) self->awaited->cancel();
    };
  }

  Ref<Completion> awaited;
  Status reason;
};

}  // namespace

BlockedThread::Visit::Visit(Completion& awaited, bool relays_stop)
    : thread_(Ref<BlockedThread>::adopt(new BlockedThread(awaited, relays_stop))) {
  if (thread_->host_ != nullptr) thread_->host_->enter(*thread_);
}

BlockedThread::Visit::~Visit() {
  std::vector<Ref<Job>> needs;  // Their marks hold the thread, so it must not hold them.
  {
    const Locked locked(thread_->needs_lock_);
    thread_->has_left_.store(true, relaxed);
    needs.swap(thread_->needs_);
  }
  if (thread_->host_ != nullptr) thread_->host_->leave(*thread_);
}

BlockedThread::BlockedThread(Completion& awaited, bool relays_stop) noexcept
    : host_(current_job() != nullptr ? ThreadHost::of_this_thread : nullptr),
      services_(this_thread.services),
      thread_(&this_thread),
      scope_(this_thread.scope),
      awaited_(awaited),
      relays_stop_(relays_stop) {}

void BlockedThread::schedule(std::span<Runnable* const> batch, Affinity affinity) noexcept {
  // Until it has its mail, the thread keeps the scope and the completion alive.
  if (relays_stop_ && has_had_guest_.load(seq_cst) && !awaited_.ready()) relay_stop();
  inbox_.schedule(batch, affinity);
}

void BlockedThread::begin_guest() noexcept {
  if (!relays_stop_ || has_had_guest_.exchange(true, seq_cst)) return;
  if (scope_->stop_reason() != Status::ok) relay_stop();
}

void BlockedThread::relay_stop() noexcept {
  try {
    scope_->job->environment().callbacks.post(*new StopRelay(awaited_, scope_->stop_reason()));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the waiter does so later
  }
}

void BlockedThread::poke() noexcept {
  // Pairs with the exchange in `look_for_mail`, which so sees what any poke was for.
  if (!is_poked_.exchange(true, acq_rel)) ResumeTarget{&inbox_, {}}.schedule(poke_);
}

void BlockedThread::ask_to_follow() noexcept {
  must_follow_.store(true, relaxed);
  poke();
}

Runnable* BlockedThread::look_for_mail(bool sleeps) noexcept {
  for (;; sleeps = false) {
    Runnable* mail = sleeps ? inbox_.take() : inbox_.try_take();
    if (mail != &poke_) return mail;
    is_poked_.exchange(false, acq_rel);
    if (must_follow_.exchange(false, relaxed)) follow_all();
  }
}

Runnable& BlockedThread::next_mail() noexcept {
  return host_ != nullptr ? host_->serve(*this) : *inbox_.take();
}

Job* BlockedThread::waiter_if_own() const noexcept {
  return thread_ == &this_thread && !has_left() ? static_cast<Job*>(scope_->job) : nullptr;
}

void BlockedThread::follow_all() noexcept {
  if (host_ == nullptr) return;
  follow({Ref<Completion>::share(&awaited_), {}, false, scope_->deadline != TimePoint::max()});
}

void BlockedThread::take_in(Job& job) {
  is_impatient_.store(true, relaxed);
  BlockedWaiters::mark(job, {Ref<BlockedThread>::share(this), true}, true);
  job.note_blocked(*this);
}

void BlockedThread::follow(Edge first) noexcept {
  const Completion* const start = first.awaited.get();
  std::vector<Edge> edges;
  std::vector<std::pair<Ref<Completion>, Surroundings>> found;

  const auto visit = [&](const Edge& edge, Completion& part) {
    Job* job = part.as_job();
    const bool is_owned = edge.is_owned || job == nullptr || !job->is_borrowed();
    if (is_owned && (edge.is_timed || part.may_end_early())) is_impatient_.store(true, relaxed);
    found.emplace_back(Ref<Completion>::share(&part), edge.kept);
    if (job == nullptr) return;
    BlockedWaiters::mark(*job, {Ref<BlockedThread>::share(this), is_owned});
    job->root.for_each_wait(true, [&](const WaitInfo& wait) {
      // A future has one waiter, so a circle of waits can only come back to the start.
      if (wait.future == nullptr || wait.future == start) return;
      Surroundings kept{Ref<Job>::share(static_cast<Job*>(job->root.tree)),
                        wait.future->pool->share()};
      edges.push_back({Ref<Completion>::share(wait.future), std::move(kept), is_owned,
                       wait.scope->deadline != TimePoint::max()});
    });
  };

  for (Edge edge = std::move(first);; edge = std::move(edges.back()), edges.pop_back()) {
    walk_inputs(*edge.awaited, [&](Completion& part) {
      try {
        visit(edge, part);
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it waits for a thread
      }
    });
    if (edges.empty()) break;
  }
  // Only now is it known whether the thread is impatient.
  for (const auto& [part, kept] : found) part->note_blocked(*this);
}

void BlockedThread::add_need(Job& job) noexcept {
  std::vector<Ref<Job>> ended;  // Dropped outside the lock, since that may run destructors.
  const Locked locked(needs_lock_);
  if (has_left()) return;
  try {
    if (needs_.size() == needs_.capacity()) {
      ended.reserve(needs_.size());
      for (Ref<Job>& need : needs_) {
        if (need->state.is(Phase::ended)) ended.push_back(std::move(need));
      }
      std::erase_if(needs_, [](const Ref<Job>& need) { return !need; });
      needs_.reserve(2 * needs_.size());
    }
    needs_.push_back(Ref<Job>::share(&job));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it waits for a thread
  }
}

void BlockedThread::list_needs(std::vector<Ref<Job>>& needs) const {
  const Locked locked(needs_lock_);
  needs.insert(needs.end(), needs_.begin(), needs_.end());
}

}  // namespace bulkhead::detail
