#include "bulkhead/detail/sync/child_permits.hpp"

#include <algorithm>
#include <utility>

namespace bulkhead::detail {

ChildPermits::ChildPermits(std::size_t limit) noexcept
    : free_(static_cast<std::int64_t>(std::min<std::size_t>(limit, Counter::most))) {}

bool ChildPermits::take(Counter::Exact& exact, Permit& permit) noexcept {
  BULKHEAD_ASSERT(!permit.is_held_ && permit.pending_ == nullptr);
  BULKHEAD_ASSERT(exact.free == 0 || queue_.empty());
  exact.stays_held = !queue_.empty();
  if (exact.free == 0) return false;
  --exact.free;
  permit.is_held_ = true;
  return true;
}

/// Null if nobody waits for `permit`.
ChildPermits::Request* ChildPermits::dequeue(Counter::Exact& exact, Permit& permit) noexcept {
  Request* spawner = std::exchange(permit.pending_, nullptr);
  if (spawner != nullptr) queue_.remove(*spawner);
  exact.stays_held = !queue_.empty();
  return spawner;
}

void ChildPermits::give_back(Permit& permit) noexcept {
  if (!permit.was_requested_ && (!permit.is_held_ || free_.try_give_back(1))) return;
  Request* spawner = nullptr;
  {
    Counter::Exact exact(free_);
    if (!permit.is_held_) {
      spawner = dequeue(exact, permit);  // An heir returns the permit that it inherited.
    } else if (queue_.empty()) {
      ++exact.free;
    } else {
      Permit& next = static_cast<Request*>(queue_.front())->permit_;
      next.is_held_ = true;
      spawner = dequeue(exact, next);
    }
  }
  if (spawner != nullptr) spawner->dispatch();
}

ChildPermits::Permit::~Permit() { permits_.give_back(*this); }

bool ChildPermits::Permit::try_take() noexcept {
  is_held_ = permits_.free_.try_take(1);
  if (is_held_ || !permits_.free_.may_have_free()) return is_held_;
  Counter::Exact exact(permits_.free_);
  return permits_.take(exact, *this);
}

bool ChildPermits::Request::enlist() {
  Runnable* const heir = heir_;
  const ResumeTarget target = heir_target_;
  bool waits = false;
  {
    Counter::Exact exact(permits_.free_);
    waits = !permits_.take(exact, permit_);
    if (waits) {
      permit_.pending_ = this;
      permits_.queue_.push(*this);
      exact.stays_held = true;
    }
  }
  // `this` may be gone by now.
  if (heir != nullptr) target.schedule(*heir);
  return waits;
}

bool ChildPermits::Request::withdraw() noexcept {
  BULKHEAD_ASSERT(heir_ == nullptr);
  Counter::Exact exact(permits_.free_);
  return permits_.dequeue(exact, permit_) != nullptr;
}

}  // namespace bulkhead::detail
