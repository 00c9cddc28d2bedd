#include "runtime/scheduler/worker.hpp"

#include <limits>
#include <new>

#include "bulkhead/detail/base/rough_ticks.hpp"
#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"
#include "runtime/scheduler/observed_turn.hpp"
#include "runtime/scheduler/scheduler.hpp"
#include "runtime/scheduler/trampoline.hpp"
#include "runtime/scheduler/turn_timer.hpp"

namespace bulkhead::detail {

namespace {

/// An idle worker keeps a deque up to this size, so that deep recursion need not allocate each
/// time.
constexpr std::int64_t kept_deque_capacity = 8192;

/// How often a thief looks for other work that waits, in `rough_ticks`.
constexpr std::uint64_t ticks_between_looks_around = 50'000;

void offer_or_schedule(Runnable& runnable) noexcept {
  if (this_thread.queues != nullptr && try_offer(*this_thread.queues, runnable)) return;
  BULKHEAD_ASSERT(this_thread.target.executor != nullptr);
  this_thread.target.schedule(runnable);
}

/// A coroutine that was about to be resumed when its slice ended, and the rest of its worker's
/// deque.
struct Preempted : Runnable, Pooled {
  explicit Preempted(std::coroutine_handle<> next) noexcept
      : Runnable{&resume, this_thread.scope, nullptr, {}}, coroutine(next) {}

  static void resume(Runnable& runnable) noexcept {
    auto* self = static_cast<Preempted*>(&runnable);
    while (Runnable* held = self->oldest_held) {
      self->oldest_held = held->next;
      offer_or_schedule(*held);
    }
    this_thread.resume_next = self->coroutine;
    delete self;
  }

  std::coroutine_handle<> coroutine;
  Runnable* oldest_held = nullptr;
};

}  // namespace

void offer_runnable_slowly(Runnable& runnable) noexcept {
  this_thread.set_queues(this_thread.queues);  // A profile may have ended in a nested turn.
  profile_point(AtPoint::fork, &runnable);
  offer_or_schedule(runnable);
}

Worker::Worker(Scheduler& scheduler, Node& node, unsigned slot, std::size_t index)
    : scheduler_(scheduler),
      probes_(scheduler.probes()),
      timers_(scheduler.clock()),
      node_(node),
      slot_(slot),
      index_(index),
      home_(node.inlet(group_index(), node.inlets_for(slot + 1))),
      shares_(scheduler.node_count()) {}

void Worker::serve(Intake& intake) noexcept {
  BULKHEAD_ASSERT(this_thread.queues == nullptr);
  intake_ = &intake;
  record_ = ThreadRecord::own();
  record_->work();
  counters.fork_timer.adopt_thread();
  own = this;
  this_thread.set_queues(this);
  this_thread.target = {&scheduler_, {node_.index, false}};
  confine(false);  // An earlier thread of this worker may have ended on strict work.
  for (;;) {
    if (Runnable* newest = runnables.peek(); newest != nullptr && runnables.pop()) {
      run(*newest);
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
      slept_ = {};
      found = search();
      wait_forecast_.add(slept_, scheduler_.idle_spin().chrono());
      record_->work();
    }
    if (found) adopt(found);
  }
  record_->rest();
  intake.note_idle();
  demand.arm();      // Nobody will answer a sleeper.
  pass_search_on();  // Others steal what is left in its run queues.
  this_thread.set_queues(nullptr);
  own = nullptr;
}

void Worker::admit_entrant() noexcept {
  record_ = own != nullptr ? own->record_ : nullptr;
  own = this;
  fork_levels.store(scheduler_.fork_levels(), relaxed);
  this_thread.set_queues(this);
  this_thread.target = {nullptr, {node_.index, false}};  // It never looks at its run queues.
}

[[gnu::always_inline]] inline void Worker::adopt(const Found& found) noexcept {
  BULKHEAD_ASSERT(forks.empty() && runnables.empty());
  if (found.strict != this_thread.target.affinity.strict) {
    this_thread.target.affinity.strict = found.strict;
    confine(found.strict);
  }
  this_thread.slice_left = slice;
  probes_.watchdog.wake();
  has_run_fork_ = found.fork != nullptr;
  if (found.fork != nullptr) {
    next_look_around = rough_ticks() + ticks_between_looks_around;
    is_fork_a_turn_ = true;
    const TurnTimer timer(job_in(found.fork->origin().scope), timers_);
    return run_stolen(*found.fork);
  }
  run(*found.runnable);
}

void Worker::run(Runnable& runnable) noexcept {
  const auto work = [this, &runnable]() __attribute__((always_inline)) {
    const TurnTimer timer(job_in(runnable.scope), timers_);
    execute(runnable, [this](std::coroutine_handle<> next) { return give_turn(next); });
    if (this_thread.holds_slot) intake_->release_thread_slot();
  };
  observe_turn(probes_, {record_, runnable.scope, &runnable}, work);
}

/// Sends all that this worker holds to the back of the resumptions, if other work waits.
[[gnu::noinline]] bool Worker::give_turn(std::coroutine_handle<> next) noexcept {
  BULKHEAD_ASSERT(forks.empty());  // No coroutine suspends inside a `join`.
  record_->next_turn();
  if (patrol_pace_.is_due()) patrol();
  if (!does_other_work_wait()) return false;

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

bool Worker::does_other_work_wait() const noexcept {
  return is_retiring() || look_at(*this).length != 0 || may_take_shared();
}

bool Worker::run_fork(Fork& fork) noexcept {
  StopScope* const scope = fork.origin().scope;
  ThreadRecord* const record = std::exchange(is_fork_a_turn_, false) ? record_ : nullptr;
  bool is_last = false;
  observe_turn(probes_, {record, scope, nullptr}, [&] {
    const InScope inside(scope);
    is_last = fork.run_stolen();
  });
  return is_last;
}

void WorkQueues::answer_demand() noexcept {
  Worker& worker = *static_cast<Worker*>(this);
  worker.probes_.profiler.follow_caller();  // Its start raises every demand.
  ForkTimer& timer = worker.counters.fork_timer;
  if (!timer.is_requested()) return worker.wake_for_push();
  timer.end_gap(!forks.empty() && forks.newest() == long_chunked);
  worker.wake_for_push();
  if (timer.begin_gap()) demand.arm();
}

void WorkQueues::note_join() noexcept {
  Worker& worker = *static_cast<Worker*>(this);
  if (!worker.is_under_stolen_fork()) worker.counters.joined_at.store(rough_ticks(), relaxed);
}

void WorkQueues::invite_thieves() noexcept {
  static_cast<Worker*>(this)->notice_.invite(forks.bottom());
}

void WorkQueues::call_more_thieves() noexcept {
  const Worker& worker = *static_cast<Worker*>(this);
  // A lowered demand says that nobody slept, and strict work must not wake another node.
  if (demand.raised() && !this_thread.target.affinity.strict)
    wake_another(worker.node(), worker.group_index());
}

std::uint64_t WorkQueues::steal_ticks() const noexcept {
  return static_cast<const Worker*>(this)->scheduler_.steal_time().ticks();
}

void WorkQueues::time_steal(std::uint64_t now) noexcept {
  Worker& worker = *static_cast<Worker*>(this);
  worker.steal_time_.add(now - worker.claimed_at_, worker.scheduler_.steal_time());
}

void WorkQueues::await_stolen(ForkLatch<>& latch) noexcept {
  // A joiner can run no other work, so it has no reason to step out.
  const auto outer = std::exchange(next_look_around, std::numeric_limits<std::uint64_t>::max());
  SpawnFrame* const outer_frame = std::exchange(spawn_frame, nullptr);  // Not for what it steals.
  Worker& worker = *static_cast<Worker*>(this);
  {
    const ProfilePause waiting;
    worker.leapfrog(latch);
  }
  worker.probes_.profiler.follow_caller();
  note_join();
  spawn_frame = outer_frame;
  next_look_around = outer;
}

bool WorkQueues::look_around() noexcept {
  Worker& worker = *static_cast<Worker*>(this);
  worker.record_->next_turn();
  next_look_around = worker.patrol() + ticks_between_looks_around;
  if (!worker.does_other_work_wait()) return false;
  worker.patrol_pace_.make_due();  // The work that waits may be at another inlet.
  return true;
}

void WorkQueues::describe(SetAside& entry, Fork& fork) const noexcept {
  static_cast<const Worker*>(this)->describe_set_aside(entry, fork);
}

void set_aside(SetAside& entry) noexcept { SetAsideList<SetAside>::offer(entry); }

std::size_t WorkQueues::pool_size() const noexcept {
  return static_cast<const Worker*>(this)->scheduler_.size();
}

}  // namespace bulkhead::detail
