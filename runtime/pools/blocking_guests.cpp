// The part of `BlockingQueue` that serves its blocked threads: their guests and stand-ins.

#include <algorithm>
#include <utility>

#include "runtime/jobs/blocked_waiters.hpp"
#include "runtime/jobs/nested_call.hpp"
#include "runtime/pools/blocking_queue.hpp"
#include "runtime/pools/circular_wait.hpp"
#include "runtime/pools/job_life.hpp"

namespace bulkhead::detail {
namespace {

bool can_have_stand_in(const BlockedThread& thread) noexcept {
  return thread.guests.is_asleep && thread.guests.stand_in.owner == nullptr;
}

}  // namespace

/// Gives the work to the blocked thread that depends on it, if there is one.
void BlockingQueue::add_started(Runnable& runnable) noexcept {
  const auto* job = static_cast<const Job*>(job_in(runnable.scope));
  const auto mark = job != nullptr ? BlockedWaiters::find(*job, *this) : std::nullopt;
  if (!mark) return started_.push_back(runnable);
  // An operation never blocks, so it cannot keep the thread past a deadline.
  const bool is_timed = mark->path.risk == BlockedThread::Risk::outlasted && !job->is_operation();
  (is_timed ? mark->thread->guests.timed : mark->thread->guests.in_place).push_back(runnable);
  may_have_guests_ = true;
}

/// Sorts the work anew, by the marks as they are now.
void BlockingQueue::regroup(RunnableFifo& fifo) noexcept {
  for (RunnableFifo all = std::exchange(fifo, {}); !all.empty();) add_started(*all.pop_front());
}

void BlockingQueue::regroup(BlockedThread& thread) noexcept {
  regroup(thread.guests.in_place);
  regroup(thread.guests.timed);
}

/// A stand-in has the slot of a thread that sleeps. One that outlasts that sleep keeps the slot, so
/// the threads that run stay within twice the limit.
void BlockingQueue::start_stand_in(BlockedThread& thread) noexcept {
  BlockedThread::StandIn& stand_in = thread.guests.stand_in;
  stand_in.run = [](Runnable& runnable) noexcept {
    auto& self = static_cast<BlockedThread::StandIn&>(runnable);
    const auto owner = Ref<BlockedThread>::adopt(self.owner);
    auto& queue = static_cast<BlockingQueue&>(*owner->host());
    this_lingerer_.may_offer = false;  // Its slot is a sleeper's.
    queue.run_turn(*self.guest);
    const Locked locked(queue.lock_);
    self.owner = nullptr;
    queue.deal(NewJobs::no);
    queue.poke_if_stuck();
  };
  try_run(stand_in, limits_.max + asleep_, [&] {
    stand_in.owner = Ref<BlockedThread>::share(&thread).leak();
    stand_in.guest = thread.guests.timed.pop_front();
  });
}

/// Rather late than never, if the system gives no stand-in.
bool BlockingQueue::must_run_timed_guest(const BlockedThread& thread) const noexcept {
  return is_out_of_threads_ && !thread.guests.timed.empty() && can_have_stand_in(thread);
}

void BlockingQueue::deal_to_guests() noexcept {
  if (!std::exchange(may_have_guests_, false)) return;
  for (auto* thread = blocked_.front(); thread != nullptr; thread = blocked_.after(*thread)) {
    BlockedThread::Guests& guests = thread->guests;
    const std::size_t slots = guests.is_asleep ? slots_before_queueing() : limits_.max;
    while (try_run_front(guests.in_place, slots)) continue;
    while (try_run_front(guests.timed, limits_.max)) continue;
    if (!guests.timed.empty() && can_have_stand_in(*thread)) start_stand_in(*thread);
    const bool has_own_work = !guests.in_place.empty() || must_run_timed_guest(*thread);
    if (has_own_work && guests.is_asleep) thread->poke();
    may_have_guests_ |= !guests.in_place.empty() || !guests.timed.empty();
  }
}

void BlockingQueue::enter(BlockedThread& thread) noexcept {
  const Locked locked(lock_);
  blocked_.push_back(thread);
  note_whether_slot_is_wanted();
}

void BlockingQueue::note_started_guest(BlockedThread& thread) noexcept {
  const Locked locked(lock_);
  const bool may_be_here = !started_.empty() || may_have_guests_;
  if (may_be_here && !std::exchange(thread.guests.has_strays, true)) thread.poke();
}

void BlockingQueue::set_asleep(BlockedThread& thread, bool is_asleep) noexcept {
  if (std::exchange(thread.guests.is_asleep, is_asleep) != is_asleep) asleep_ += is_asleep ? 1 : -1;
}

/// Null if the thread has none to run, and then it counts as asleep.
Runnable* BlockingQueue::take_guest(BlockedThread& thread) noexcept {
  BlockedThread::Guests& guests = thread.guests;
  if (std::exchange(guests.has_strays, false)) {
    regroup(started_);
    for (auto* other = blocked_.front(); other != nullptr; other = blocked_.after(*other)) {
      if (other != &thread) regroup(*other);
    }
  }
  Runnable* guest = guests.in_place.pop_front();
  set_asleep(thread, guest == nullptr);
  deal(NewJobs::no);
  if (guest == nullptr && must_run_timed_guest(thread)) guest = guests.timed.pop_front();
  set_asleep(thread, guest == nullptr);
  return guest;
}

Runnable& BlockingQueue::serve(BlockedThread& thread) noexcept {
  for (bool sleeps = false;;) {
    Runnable* mail = thread.look_for_mail(sleeps);
    Runnable* guest = nullptr;
    bool may_be_in_circle = false;
    {
      const Locked locked(lock_);
      if (mail != nullptr) {
        set_asleep(thread, false);
        return *mail;
      }
      guest = take_guest(thread);
      may_be_in_circle = is_needed_elsewhere_ && is_stuck() && can_have_stand_in(thread);
      if (!may_be_in_circle) poke_if_stuck();  // Another thread may be able to have one.
    }
    sleeps = guest == nullptr;
    if (may_be_in_circle) break_circular_wait(*this, thread);
    if (guest == nullptr) continue;
    thread.begin_guest();
    resumption_waits.record(*guest, environment_.timers());
    // Whoever waits for this thread's job now waits for the guest too, even after a stop.
    const NestedCall call(static_cast<Job&>(*guest->scope->job), NestedCall::Kind::guest);
    run_nested_turn(*guest, {this, {}}, false);
  }
}

void BlockingQueue::leave(BlockedThread& thread) noexcept {
  const Locked locked(lock_);
  blocked_.remove(thread);
  regroup(thread);
  deal(NewJobs::no);
}

bool BlockingQueue::is_stuck() const noexcept {
  if (asleep_ == 0 || asleep_ != taken_slots_) return false;
  if (taken_slots_ < slots_before_queueing() && !is_out_of_threads_) return false;
  if (started_.empty() && !may_have_guests_ && !has_queued() && admission_.parked() == 0)
    return false;
  for (auto* thread = blocked_.front(); thread != nullptr; thread = blocked_.after(*thread)) {
    const BlockedThread::Guests& guests = thread->guests;
    const bool is_waking =
        guests.has_strays || !guests.in_place.empty() || must_run_timed_guest(*thread);
    if (guests.is_asleep && is_waking) return false;
  }
  return true;
}

/// Visits each list of started work.
template <class Visit>
void BlockingQueue::for_each_started(Visit&& visit) {
  visit(started_);
  for (auto* thread = blocked_.front(); thread != nullptr; thread = blocked_.after(*thread)) {
    visit(thread->guests.in_place);
    visit(thread->guests.timed);
  }
}

/// Has one of the threads look for a circle of pools that wait for each other.
void BlockingQueue::poke_if_stuck() noexcept {
  if (!is_needed_elsewhere_ || !is_stuck()) return;
  BlockedThread* thread = blocked_.front();
  while (thread != nullptr && !can_have_stand_in(*thread)) thread = blocked_.after(*thread);
  if (thread != nullptr) thread->poke();
}

void BlockingQueue::note_needed_elsewhere() noexcept {
  const Locked locked(lock_);
  is_needed_elsewhere_ = true;
  poke_if_stuck();
}

/// It takes one runnable and leaves no mark. More would wait behind the stand-in, which may come to
/// depend on them.
bool BlockingQueue::try_stand_in_for(BlockedThread& thread, const Job& job) noexcept {
  const Locked locked(lock_);
  if (!is_stuck() || !can_have_stand_in(thread)) return true;
  Runnable* taken = nullptr;
  for_each_started([&](RunnableFifo& fifo) {
    for (RunnableFifo all = std::exchange(fifo, {}); Runnable* work = all.pop_front();) {
      if (taken == nullptr && job_in(work->scope) == &job) {
        taken = work;
      } else {
        fifo.push_back(*work);
      }
    }
  });
  if (taken == nullptr) return false;
  thread.guests.timed.push_back(*taken);
  may_have_guests_ = true;
  deal(NewJobs::no);
  return true;
}

std::optional<BlockingQueue::Standstill> BlockingQueue::standstill() {
  Standstill found;  // Dropped outside the lock, should this throw.
  const Locked locked(lock_);
  if (!is_stuck()) return std::nullopt;
  for (auto* thread = blocked_.front(); thread != nullptr; thread = blocked_.after(*thread)) {
    thread->list_needs(found.needs);
  }
  for_each_started([&](const RunnableFifo& fifo) {
    for (const Runnable* work = fifo.front(); work != nullptr; work = work->next) {
      found.started.push_back(job_in(work->scope));
    }
  });
  std::ranges::sort(found.started);
  return found;
}

bool BlockingQueue::Standstill::holds_up(const Job& job) const noexcept {
  const Phase phase = job.state.phase();
  return phase == Phase::parked || phase == Phase::queued ||
         std::ranges::binary_search(started, static_cast<const JobIdentity*>(&job));
}

}  // namespace bulkhead::detail
