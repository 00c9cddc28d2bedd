#include "runtime/jobs/blocked_thread.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "runtime/jobs/blocked_waiters.hpp"
#include "runtime/jobs/job_pool.hpp"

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

BlockedThread::Visit::Visit(Completion& awaited, bool relays_stop, TimePoint until)
    : thread_(Ref<BlockedThread>::adopt(new BlockedThread(awaited, relays_stop, until))) {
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

BlockedThread::BlockedThread(Completion& awaited, bool relays_stop, TimePoint until) noexcept
    : host_(current_job() != nullptr ? ThreadHost::of_this_thread : nullptr),
      services_(this_thread.services),
      thread_(&this_thread),
      scope_(this_thread.scope),
      awaited_(awaited),
      relays_stop_(relays_stop),
      until_(until) {}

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

Runnable* BlockedThread::look_for_mail(bool sleeps) noexcept {
  for (;; sleeps = false) {
    Runnable* mail = sleeps ? inbox_.take(until_) : inbox_.try_take();
    if (sleeps && mail == nullptr) {
      until_ = TimePoint::max();
      return &time_out_;
    }
    if (mail != &poke_) return mail;
    is_poked_.exchange(false, acq_rel);
  }
}

Runnable& BlockedThread::next_mail() noexcept {
  return host_ != nullptr ? host_->serve(*this) : *inbox_.take();
}

Job* BlockedThread::waiter_if_own() const noexcept {
  return thread_ == &this_thread && !has_left() ? static_cast<Job*>(scope_->job) : nullptr;
}

BlockedThread::Edge BlockedThread::Edge::from(const WaitInfo& wait, Path path) noexcept {
  const StopScope& scope = *wait.scope;
  const bool is_root = &scope == &static_cast<const Job*>(scope.job)->root;
  if (!is_root || scope.deadline != TimePoint::max()) {
    path.risk = std::max(path.risk, Risk::stoppable);
  }
  if (wait.has_limit) path.risk = Risk::outlasted;
  path.shortcuts += wait.is_for_guest ? 1 : 0;
  return {Ref<Completion>::share(wait.future), path};
}

BlockedThread::Edge BlockedThread::Edge::lasting(const WaitInfo& wait, Path path) {
  Edge edge = from(wait, path);
  if (const Job* callee = wait.future->as_job()) {
    edge.kept.tree_owner = Ref<Job>::share(static_cast<Job*>(callee->root.tree));
  }
  if (wait.future->pool != nullptr) edge.kept.pool = wait.future->pool->share();
  return edge;
}

void BlockedThread::follow_all() noexcept {
  if (host_ == nullptr) return;
  // A stand-in also brings a fresh stack.
  const auto depth = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  const bool needs_stand_in = until_ != TimePoint::max() || depth < ThreadHost::stack_middle;
  follow(Edge::from({.future = &awaited_, .scope = scope_},
                    {needs_stand_in ? Risk::outlasted : Risk::none}));
}

void BlockedThread::follow(Edge first) noexcept try {
  std::vector<Edge> edges;  // In order, so that guests run in the order of a batch.
  for (std::size_t next = 0; next <= edges.size(); ++next) {
    const Edge edge = std::move(next == 0 ? first : edges[next - 1]);
    Completion& part = *edge.awaited;
    if (part.ready()) continue;
    Job* job = part.as_job();
    const bool is_future = job == nullptr || !job->is_borrowed();
    Path path = edge.path;
    if (is_future && (path.risk != Risk::none || part.may_end_early())) path.risk = Risk::outlasted;
    // A job that is marked already passes its marks on by itself.
    if (job != nullptr && !BlockedWaiters::mark(*job, {Ref<BlockedThread>::share(this), path}))
      continue;
    for (std::size_t index = 0; const Ref<Completion> input = part.input(index); ++index) {
      edges.push_back({input, path});
    }
    if (job != nullptr) {
      job->root.for_each_wait([&](const WaitInfo& wait) {
        // A nearer thread of the same pool serves what it waits for itself.
        if (wait.future == nullptr || wait.host == host_) return;
        edges.push_back(Edge::lasting(wait, path));
      });
    }
    part.note_blocked(*this);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the rest wait for a thread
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
