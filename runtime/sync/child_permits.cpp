#include "bulkhead/detail/sync/child_permits.hpp"

#include <utility>

namespace bulkhead::detail {

bool ChildPermits::take_locked(Permit& permit) noexcept {
  BULKHEAD_ASSERT(!permit.is_held_ && permit.pending_ == nullptr);
  if (free_ == 0) return false;
  BULKHEAD_ASSERT(queue_.empty());
  --free_;
  permit.is_held_ = true;
  return true;
}

/// Null if nobody waits for `permit`.
ChildPermits::Request* ChildPermits::dequeue_locked(Permit& permit) noexcept {
  Request* spawner = std::exchange(permit.pending_, nullptr);
  if (spawner != nullptr) queue_.remove(*spawner);
  return spawner;
}

void ChildPermits::give_back(Permit& permit) noexcept {
  Request* spawner = nullptr;
  {
    const Locked locked(lock_);
    if (!permit.is_held_) {
      spawner = dequeue_locked(permit);  // An heir returns the permit that it inherited.
    } else if (queue_.empty()) {
      ++free_;
    } else {
      Permit& next = queue_.front()->permit_;
      next.is_held_ = true;
      spawner = dequeue_locked(next);
    }
  }
  if (spawner != nullptr) spawner->dispatch();
}

ChildPermits::Permit::~Permit() { permits_.give_back(*this); }

bool ChildPermits::Permit::try_take() noexcept {
  const Locked locked(permits_.lock_);
  return permits_.take_locked(*this);
}

bool ChildPermits::Request::enlist() {
  Runnable* const heir = heir_;
  const ResumeTarget target = heir_target_;
  bool waits = false;
  {
    const Locked locked(permits_.lock_);
    waits = !permits_.take_locked(permit_);
    if (waits) {
      permit_.pending_ = this;
      permits_.queue_.push_back(*this);
    }
  }
  // `this` may be gone by now.
  if (heir != nullptr) target.schedule(*heir);
  return waits;
}

bool ChildPermits::Request::withdraw() noexcept {
  BULKHEAD_ASSERT(heir_ == nullptr);
  const Locked locked(permits_.lock_);
  return permits_.dequeue_locked(permit_) != nullptr;
}

}  // namespace bulkhead::detail
