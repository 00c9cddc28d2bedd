#include "runtime/scheduler/worker.hpp"

#include <new>

#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"
#include "bulkhead/detail/scheduler/grain.hpp"
#include "runtime/scheduler/scheduler.hpp"
#include "runtime/scheduler/trampoline.hpp"
#include "runtime/scheduler/turn_timer.hpp"

namespace bulkhead::detail {

namespace {

/// An idle worker keeps a deque up to this size, so that deep recursion need not allocate each
/// time.
constexpr std::int64_t kept_deque_capacity = 8192;

/// A coroutine that was about to be resumed when its slice ended, and the rest of its worker's
/// deque.
struct Preempted : Runnable, Pooled {
  explicit Preempted(std::coroutine_handle<> next) noexcept
      : Runnable{&resume, this_thread.scope, nullptr, {}}, coroutine(next) {}

  static void resume(Runnable& runnable) noexcept {
    auto* self = static_cast<Preempted*>(&runnable);
    while (Runnable* held = self->oldest_held) {
      self->oldest_held = held->next;
      offer_runnable(*held);
    }
    this_thread.resume_next = self->coroutine;
    delete self;
  }

  std::coroutine_handle<> coroutine;
  Runnable* oldest_held = nullptr;
};

}  // namespace

Worker::Worker(Scheduler& scheduler, Node& node, unsigned slot)
    : scheduler_(scheduler),
      probes_(scheduler.probes()),
      timers_(scheduler.clock()),
      node_(node),
      slot_(slot),
      home_(node.inlet(group_index(), node.inlets_for(slot + 1))),
      shares_(scheduler.node_count()) {}

void Worker::serve(Intake& intake) noexcept {
  BULKHEAD_ASSERT(this_thread.queues == nullptr);
  intake_ = &intake;
  record_ = ThreadRecord::own();
  record_->work();
  this_thread.queues = this;
  this_thread.target = {&scheduler_, {node_.index, false}};
  confine(false);  // An earlier thread of this worker may have ended on strict work.
  for (;;) {
    if (Runnable* own = runnables.peek(); own != nullptr && runnables.pop()) {
      run(*own);
      continue;
    }
    if (timed_share_ != nullptr) std::exchange(timed_share_, nullptr)->end_job(rough_ticks());
    if (Duty retiring = Duty::retiring;
        is_retiring() && duty.compare_exchange_strong(retiring, Duty::leaving)) {
      break;
    }
    Found found = take_next();
    if (!found) {
      record_->rest();
      counters.resumption_waits.end_backlog();
      forks.shrink(kept_deque_capacity);
      runnables.shrink(kept_deque_capacity);
      looks_ = 0;
      found = search();
      record_->work();
    }
    if (found) adopt(found);
  }
  record_->rest();
  intake.note_idle();
  pass_search_on();  // Others steal what is left in its run queues.
  this_thread.queues = nullptr;
}

[[gnu::always_inline]] inline void Worker::adopt(const Found& found) noexcept {
  BULKHEAD_ASSERT(forks.empty() && runnables.empty());
  if (found.strict != this_thread.target.affinity.strict) {
    this_thread.target.affinity.strict = found.strict;
    confine(found.strict);
  }
  this_thread.slice_left = slice;
  probes_.watchdog.wake();
  if (found.fork != nullptr) {
    JobIdentity* job = job_in(found.fork->scope);
    record_->begin_turn(job);
    const TurnTimer timer(job, timers_);
    return run_stolen(*found.fork);
  }
  run(*found.runnable);
}

void Worker::run(Runnable& runnable) noexcept {
  JobIdentity* job = job_in(runnable.scope);
  record_->begin_turn(job);
  const Tracer::Span span(probes_.tracer, TraceEvent::turn, job, &runnable);
  const TurnTimer timer(job, timers_);
  execute(runnable, [this](std::coroutine_handle<> next) { return give_turn(next); });
  if (this_thread.holds_slot) intake_->release_thread_slot();
}

/// Sends all that this worker holds to the back of the resumptions, if other work waits.
[[gnu::noinline]] bool Worker::give_turn(std::coroutine_handle<> next) noexcept {
  BULKHEAD_ASSERT(forks.empty());  // No coroutine suspends inside a `join`.
  record_->next_turn();
  if (patrol_pace_.is_due()) patrol();
  if (!is_retiring() && look_at(*this).length == 0 && !may_take_shared()) return false;

  Preempted* preempted = nullptr;
  try {
    preempted = new Preempted(next);
  } catch (const std::bad_alloc&) {
    return false;
  }
  for (Runnable* older = nullptr; (older = runnables.peek()) != nullptr && runnables.pop();) {
    older->next = std::exchange(preempted->oldest_held, older);
  }
  this_thread.target.schedule(*preempted);
  patrol_pace_.make_due();  // The work that waits may be at another inlet.
  was_inlets_turn_ = false;
  return true;
}

void Worker::run_fork(Fork& fork) noexcept {
  const Tracer::Span span(probes_.tracer, TraceEvent::stolen_fork, job_in(fork.scope));
  StopScope* const outer_scope = std::exchange(this_thread.scope, fork.scope);
  fork.run(fork);
  this_thread.scope = outer_scope;
}

void WorkQueues::answer_demand() noexcept { static_cast<Worker*>(this)->wake_for_push(); }

void WorkQueues::await_stolen(Fork& fork) noexcept { static_cast<Worker*>(this)->leapfrog(fork); }

std::size_t WorkQueues::pool_size() const noexcept {
  return static_cast<const Worker*>(this)->scheduler_.size();
}

}  // namespace bulkhead::detail
