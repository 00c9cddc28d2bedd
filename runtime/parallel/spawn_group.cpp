#include "bulkhead/detail/parallel/spawn_group.hpp"

#include <new>

#include "bulkhead/detail/base/rough_ticks.hpp"

namespace bulkhead::detail {

Fork::Origin Spawned::origin() noexcept { return group_->origin(); }

bool Spawned::run_stolen() noexcept { return group_->help(this); }

void SpawnGroup::run(CallRef first) {
  SpawnFrame frame{this, this_thread.queues, spare_credit};
  SpawnFrame* outer = nullptr;
  if (!is_serial_) {
    frame.queues->describe(entry_, *this);
    frame.bottom = frame.queues->forks.bottom();
    outer = std::exchange(frame.queues->spawn_frame, &frame);
  }
  try {
    if (!is_over()) first();
  } catch (...) {
    fail();
  }
  profile_point(AtPoint::arrive, this);
  if (is_serial_) {
    while (Spawned* call = take_overflow()) {
      while (call != nullptr) finish(frame, *std::exchange(call, call->next_));
    }
  } else {
    while (Spawned* call = pop(frame)) finish(frame, *call);
    frame.queues->spawn_frame = outer;
    if (!is_last_out(credit_, frame.credit - frame.offered)) {
      frame.queues->await_stolen(*origin().latch);
    } else if (frame.offered != 0) {
      frame.queues->note_join();
    }
  }
  profile_point(AtPoint::wait_for, this);
  rethrow_failure();
}

/// For a thief: runs `stolen`, or else the overflow, and all that they add. True if the group has
/// ended with that.
bool SpawnGroup::help(Spawned* stolen) noexcept {
  const InFloatMode mode(float_mode());
  WorkQueues& queues = *this_thread.queues;
  SpawnFrame frame{this, &queues, 1};
  SpawnFrame* const outer = std::exchange(queues.spawn_frame, &frame);
  Spawned* call = stolen != nullptr ? stolen : take_overflow();
  if (stolen == nullptr) {
    for (Spawned* next = call->next_; next != nullptr;) {
      Spawned& other = *std::exchange(next, next->next_);
      if (!try_push(frame, other)) overflow(other);
    }
  }
  do {
    finish(frame, *call);
  } while ((frame.offered == 0 || !queues.must_step_out(rough_ticks())) &&
           (call = pop(frame)) != nullptr);
  while (Spawned* left = pop(frame)) overflow(*left);
  queues.spawn_frame = outer;
  return is_last_out(credit_, frame.credit - frame.offered);
}

void SpawnGroup::finish(SpawnFrame& frame, Spawned& call) noexcept {
  if (!is_serial_) frame.bottom = frame.queues->forks.bottom();
  profile_point(AtPoint::begin, &call);
  try {
    call.finish(!is_over());
  } catch (...) {
    fail();
  }
  profile_point(AtPoint::arrive, this);
}

/// A `join` or a loop expects to pop its own forks, so nothing may be pushed on top of those.
void SpawnGroup::add(Spawned& call) noexcept {
  call.group_ = this;
  profile_point(AtPoint::arrive, &call);
  SpawnFrame* frame = this_thread.queues != nullptr ? this_thread.queues->spawn_frame : nullptr;
  const bool is_on_top =
      frame != nullptr && frame->group == this && frame->bottom == frame->queues->forks.bottom();
  if (!is_on_top || !try_push(*frame, call)) [[unlikely]] {
    overflow(call);
  }
}

bool SpawnGroup::try_push(SpawnFrame& frame, Spawned& call) noexcept {
  if (frame.credit == 1) [[unlikely]] {
    credit_.fetch_add(spare_credit, relaxed);  // The push orders it before any thief's end.
    frame.credit += spare_credit;
  }
  try {
    frame.queues->forks.note_push();
    frame.queues->offer<Fork>(frame.queues->forks, call);
  } catch (const std::bad_alloc&) {
    return false;
  }
  ++frame.offered;
  ++frame.bottom;
  return true;
}

/// Null if thieves have taken all that is left of the frame's calls.
Spawned* SpawnGroup::pop(SpawnFrame& frame) noexcept {
  if (frame.offered == 0) return nullptr;
  Fork* newest = frame.queues->forks.newest();
  if (!frame.queues->forks.pop()) return nullptr;
  --frame.offered;
  return static_cast<Spawned*>(newest);
}

/// The overflow is taken whole, after its entry was. So only one thread at a time finds it empty.
void SpawnGroup::overflow(Spawned& call) noexcept {
  note_release(&overflow_);
  Spawned* newest = overflow_.load(relaxed);
  do {
    call.next_ = newest;
    // Both orders pair with `take_overflow`.
  } while (!overflow_.compare_exchange_weak(newest, &call, acq_rel, relaxed));
  if (newest != nullptr || is_serial_) return;
  credit_.fetch_add(1, relaxed);  // The caller's own credit keeps it from reaching zero before.
  set_aside(entry_);
}

Spawned* SpawnGroup::take_overflow() noexcept {
  Spawned* newest = overflow_.exchange(nullptr, acq_rel);
  note_acquire(&overflow_);
  return newest;
}

}  // namespace bulkhead::detail
