#include "runtime/scheduler/worker.hpp"

#include <new>

#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"
#include "runtime/scheduler/scheduler.hpp"
#include "runtime/scheduler/trampoline.hpp"

namespace bulkhead::detail {

namespace {

/// A coroutine that was about to be resumed when its slice ended.
struct Preempted : Runnable, Pooled {
  explicit Preempted(std::coroutine_handle<> next) noexcept
      : Runnable{&resume, this_thread.scope, nullptr, nullptr}, coroutine(next) {}

  static void resume(Runnable& runnable) noexcept {
    auto* self = static_cast<Preempted*>(&runnable);
    this_thread.resume_next = self->coroutine;
    delete self;
  }

  std::coroutine_handle<> coroutine;
};

}  // namespace

Worker::Worker(Scheduler& scheduler, Node& node, unsigned slot)
    : scheduler_(scheduler),
      probes_(scheduler.probes()),
      node_(node),
      slot_(slot),
      readers_{node.resumptions[0], node.resumptions[1]} {}

void Worker::serve(Intake& intake) noexcept {
  intake_ = &intake;
  record_ = ThreadRecord::own();
  record_->work();
  this_thread.queues = this;
  this_thread.home = {&scheduler_, {node_.index, false}};
  for (;;) {
    if (Runnable* own = runnables.peek(); own != nullptr && runnables.pop()) {
      run(*own);
      continue;
    }
    if (Duty retiring = Duty::retiring;
        is_retiring() && duty.compare_exchange_strong(retiring, Duty::leaving)) {
      break;
    }
    Found found = take_shared();
    if (!found) {
      record_->rest();
      found = search();
      record_->work();
    }
    if (found) adopt(found);
  }
  record_->rest();
  pass_search_on();
  this_thread.queues = nullptr;
}

void Worker::adopt(const Found& found) noexcept {
  if (found.strict != this_thread.home.affinity.strict) {
    this_thread.home.affinity.strict = found.strict;
    confined_.store(found.strict, release);  // As `StealAncestry::assign`.
    demand.arm();                            // Sleepers on other nodes may matter again.
  }
  this_thread.slice_left = slice;
  probes_.watchdog.wake();
  if (found.fork != nullptr) {
    record_->begin_turn(job_in(found.fork->scope));
    return run_stolen(*found.fork);
  }

  // What `give_turn` set aside goes back into the deque, and the last of it runs.
  Runnable* runnable = found.runnable;
  while (Runnable* newer = runnable->next_held) {
    runnable->next_held = nullptr;
    offer_runnable(*runnable);
    runnable = newer;
  }
  run(*runnable);
}

void Worker::run(Runnable& runnable) noexcept {
  record_->begin_turn(job_in(runnable.scope));
  const Tracer::Span span(probes_.tracer, TraceEvent::turn, job_in(runnable.scope), &runnable);
  execute(runnable, [this](std::coroutine_handle<> next) { return give_turn(next); });
  if (this_thread.seated) intake_->vacate();
}

/// Sends all that this worker holds to the back of the node's queue, if other work waits.
[[gnu::noinline]] bool Worker::give_turn(std::coroutine_handle<> next) noexcept {
  record_->next_turn();
  if (!is_retiring() && !may_take_shared()) return false;

  Runnable* held = nullptr;
  try {
    held = new Preempted(next);
  } catch (const std::bad_alloc&) {
    return false;
  }
  for (Runnable* older = nullptr; (older = runnables.peek()) != nullptr && runnables.pop();) {
    older->next_held = std::exchange(held, older);
  }
  const Affinity affinity = this_thread.home.affinity;
  node_.resumptions[affinity.strict].push(*held);
  scheduler_.announce(node_, affinity.strict);
  return true;
}

void Worker::run_stolen(Fork& fork) noexcept {
  const Ancestors outer = ancestry_.copy();
  ancestry_.assign(stolen_under_);
  demand.arm();  // A joiner of these ancestors may be asleep already.
  StopScope* const outer_scope = std::exchange(this_thread.scope, fork.scope);
  {
    const Tracer::Span span(probes_.tracer, TraceEvent::stolen_fork, job_in(fork.scope));
    fork.run(fork);
  }
  this_thread.scope = outer_scope;
  ancestry_.assign(outer);
  fork.latch.open();
}

void Worker::await_stolen(Fork& fork) noexcept {
  while (Fork* descendant = search_under(fork)) run_stolen(*descendant);
  // Joiners of outer forks may have gone to sleep while the ancestry was another.
  demand.arm();
}

void Worker::answer_demand() noexcept {
  demand.answer([this] {
    ancestry_.any_of([](Fork* ancestor) {
      ancestor->latch.rouse();
      return false;
    });
    const bool strict = this_thread.home.affinity.strict;
    if (!scheduler_.has_sleepers(node_, strict)) return false;
    scheduler_.announce(node_, strict);
    return true;
  });
}

void WorkQueues::answer_demand() noexcept { static_cast<Worker*>(this)->answer_demand(); }

void WorkQueues::await_stolen(Fork& fork) noexcept {
  static_cast<Worker*>(this)->await_stolen(fork);
}

std::size_t WorkQueues::pool_size() const noexcept {
  return static_cast<const Worker*>(this)->scheduler_.size();
}

}  // namespace bulkhead::detail
