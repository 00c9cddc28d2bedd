#include "bulkhead/semaphore.hpp"

#include <string>

namespace bulkhead {

Semaphore::Acquire Semaphore::acquire(std::size_t units) {
  if (units > total_) {
    throw UsageError("acquire(" + std::to_string(units) +
                     ") could never succeed: the semaphore has " + std::to_string(total_) +
                     " units in all");
  }
  return {*this, units};
}

bool Semaphore::take_locked(std::size_t units) noexcept {
  if (!waiters_.empty() || units > available_) return false;
  available_ -= units;
  return true;
}

Semaphore::Permit Semaphore::try_acquire(std::size_t units) noexcept {
  const detail::Locked locked(lock_);
  return take_locked(units) ? Permit(*this, units) : Permit();
}

std::size_t Semaphore::available() const noexcept {
  const detail::Locked locked(lock_);
  return available_;
}

void Semaphore::serve_and_unlock() noexcept {
  detail::RunnableFifo served;
  while (!waiters_.empty() && waiters_.front()->units_ <= available_) {
    Acquire& waiter = *waiters_.pop_front();
    available_ -= waiter.units_;
    waiter.waiting_ = false;
    served.push_back(waiter);
  }
  lock_.unlock();  // A waiter that goes on may destroy the semaphore.
  while (detail::Runnable* waiter = served.pop_front()) static_cast<Acquire*>(waiter)->dispatch();
}

void Semaphore::give_back(std::size_t units) noexcept {
  lock_.lock();
  BULKHEAD_ASSERT(units <= total_ - available_);
  available_ += units;
  serve_and_unlock();
}

bool Semaphore::Acquire::enlist() {
  const detail::Locked locked(semaphore_.lock_);
  BULKHEAD_ASSERT(!waiting_);
  if (semaphore_.take_locked(units_)) return false;
  waiting_ = true;
  semaphore_.waiters_.push_back(*this);
  return true;
}

bool Semaphore::Acquire::withdraw() noexcept {
  semaphore_.lock_.lock();
  const bool was_waiting = std::exchange(waiting_, false);
  if (was_waiting) semaphore_.waiters_.remove(*this);
  semaphore_.serve_and_unlock();  // Lighter waiters may have been held up behind this one.
  return was_waiting;
}

}  // namespace bulkhead
