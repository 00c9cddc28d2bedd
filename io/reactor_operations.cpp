// How a reactor takes one operation from its arrival to its end.

#include "bulkhead/detail/base/assert.hpp"
#include "io/appends.hpp"
#include "io/descriptor.hpp"
#include "io/reactor.hpp"

namespace bulkhead::detail {

using Approach = OperationCore::Approach;

/// For an operation that is between calls and waits nowhere.
void Reactor::proceed(OperationCore& op, bool await_readiness) noexcept {
  BULKHEAD_ASSERT(op.reactor == this && op.queue == nullptr);
  op.stage = Stage::arriving;
  if (const Status stop = pool_.stop_reason(op); stop != Status::ok) return finish(op, stop);
  // A close stays: the pool takes one even when it has no other thread left.
  if (retiring_ && op.code != IoCode::close) {
    let_go(op);
    if (pool_.route(op)) return;
    op.status = Status::rejected;
    pool_.ledger.count(op.status);
    ++tally_.ended;
    return finished_.push_back(op);
  }
  await_readiness |=
      op.code == IoCode::wait || (is_on_socket(op) && op.approach == Approach::once_ready);
  if (is_on_socket(op) && !op.needs_helper) {
    if (ring_ && ring_->has_parking() && ring_can_park(op)) return park(op);
    if (!await_readiness) return call_here_on_socket(op);
  }
  if (await_readiness) {
    op.error = watch_.add(op);
    if (op.error == 0) {
      op.stage = Stage::watching;
      return;
    }
    if (op.error != EPERM) return finish(op, Status::failed);
    op.error = 0;
    if (op.code == IoCode::wait) return finish(op, Status::ok);
    op.approach = Approach::plainly;
  }
  enqueue(op, for_depth_);
}

void Reactor::enqueue(OperationCore& op, IoQueue& queue) noexcept {
  BULKHEAD_ASSERT(op.queue == nullptr);
  op.stage = Stage::queued;
  op.stage_since = now_;
  op.queue = &queue;
  queue.push_back(op);
  ++tally_.queued;
}

void Reactor::dequeue(OperationCore& op) noexcept {
  BULKHEAD_ASSERT(op.stage == Stage::queued);
  std::exchange(op.queue, nullptr)->remove(op);
  op.waited += now_ - std::exchange(op.stage_since, now_);
  --tally_.queued;
}

void Reactor::start(OperationCore& op) noexcept {
  BULKHEAD_ASSERT(has_room());
  if (ring_ && ring_can_do(op) && (!is_append(op) || try_begin_append())) {
    ++working_;
    op.stage = Stage::in_ring;
    ring_->start(op);
  } else if (int result = 0; try_perform(op, result)) {
    ++working_;
    now_ = TimePoint::clock::now();
    call_ended(op, result);
  } else if (with_helpers_ < most_helpers_) {
    give_to_helper(op);
  } else {
    enqueue(op, for_helper_);  // Here, and not in the helpers' queue, a stop can still reach it.
  }
}

void Reactor::park(OperationCore& op) noexcept {
  ++calls_;
  op.stage = Stage::parked;
  ring_->start(op);
}

void Reactor::recall(OperationCore& op) noexcept {
  if (op.stage != Stage::parked) return;
  op.stage = Stage::recalled;
  ring_->cancel(op);
}

void Reactor::call_here_on_socket(OperationCore& first) noexcept {
  for (OperationCore* next = &first; next != nullptr;) {
    OperationCore& op = *next;
    ++calls_;
    const int result = perform(op);
    // One datagram is seldom all that has come.
    const bool passes_turn = op.has_turn && op.code == IoCode::receive_datagram && result >= 0;
    next = passes_turn ? watch_.pass_turn(op) : nullptr;
    take_result(op, result);
  }
}

int Reactor::ensure_helper() noexcept {
  try {
    helpers_.ensure(1);
    return 0;
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  } catch (const std::exception&) {
    return EAGAIN;
  }
}

void Reactor::give_to_helper(OperationCore& op) noexcept {
  BULKHEAD_ASSERT(with_helpers_ < most_helpers_);
  if (const int error = ensure_helper()) {
    if (op.code == IoCode::close) return close_without_helper(op);
    op.error = error;
    return finish(op, Status::failed);
  }
  ++working_;
  ++with_helpers_;
  op.stage = Stage::with_helper;
  helpers_.post(op);
}

/// A descriptor must not leak for want of a thread, and this one must not wait for the close.
void Reactor::close_without_helper(OperationCore& op) noexcept {
  let_go(op);
  note_close_ended();
  pool_.close_on_callback_thread(op);
}

void Reactor::call_ended(OperationCore& op, int result) noexcept {
  BULKHEAD_ASSERT(working_ != 0);
  --working_;
  if (op.stage == Stage::in_ring && is_append(op)) end_append();
  op.worked += now_ - op.stage_since;
  pool_.services().probes.tracer.note(TraceEvent::io, verb_of(op), &op, now_ - op.stage_since);
  take_result(op, result);
}

void Reactor::take_result(OperationCore& op, int result) noexcept {
  if (op.has_turn) watch_.remove(op);
  if (result == -EMFILE && !is_on_socket(op) && outwait_closes(op)) return;
  // The result comes before any stop: work that was done is never thrown away.
  const Next next = absorb(op, result);
  if (next == Next::end) return finish(op, op.error == 0 ? Status::ok : Status::failed);
  proceed(op, next == Next::readiness);
}

/// A dropped file is closed in the background, and an open must not fail for overtaking that.
bool Reactor::outwait_closes(OperationCore& op) noexcept {
  if (op.closes_seen != closes_ended_ || op.is_interrupted) {
    proceed(op, false);
  } else if (closes_begun_ != closes_ended_) {
    enqueue(op, for_descriptor_);
  } else {
    return false;
  }
  return true;
}

/// Takes an operation out of where it waits. False if a call is under way.
bool Reactor::withdraw(OperationCore& op) noexcept {
  if (op.stage != Stage::queued && op.stage != Stage::watching) return false;
  if (op.stage == Stage::queued) dequeue(op);
  if (op.stage == Stage::watching || op.has_turn) watch_.remove(op);
  return true;
}

void Reactor::interrupt(OperationCore& op) noexcept {
  BULKHEAD_ASSERT(op.code != IoCode::close);
  if (std::exchange(op.is_interrupted, true)) return;
  if (withdraw(op)) return finish(op, pool_.stop_reason(op));
  op.stage == Stage::in_ring ? ring_->cancel(op) : recall(op);
}

void Reactor::let_go(OperationCore& op) noexcept {
  --tally_.held;
  if (!std::exchange(op.is_listening, false)) return fresh_.remove(op);
  listening_.remove(op);
  if (op.on_stop != nullptr) ListenerList::remove(op);
  if (is_cancelled_by_close(op)) op.descriptor->delist(op);
  if (std::exchange(op.is_stop_posted, false)) {
    const Locked locked(stops_lock_);
    stops_.remove(op);
  }
}

void Reactor::finish(OperationCore& op, Status status) noexcept {
  BULKHEAD_ASSERT(op.queue == nullptr);
  if (op.has_turn) watch_.remove(op);
  let_go(op);
  op.status = status;
  pool_.ledger.count(status);
  ++tally_.ended;
  (is_output(op) ? tally_.bytes_written : tally_.bytes_read) += op.done;
  finished_.push_back(op);
  if (op.code == IoCode::close) note_close_ended();
}

void Reactor::note_close_ended() noexcept {
  BULKHEAD_ASSERT(closes_ended_ != closes_begun_);
  ++closes_ended_;
  while (OperationCore* open = for_descriptor_.front()) {
    dequeue(*open);
    enqueue(*open, for_depth_);
  }
}

}  // namespace bulkhead::detail
