#include "bulkhead/event.hpp"

namespace bulkhead {

void Event::set() noexcept {
  detail::Served served;
  const detail::Locked locked(lock_);
  served.add_all(waiters_);
  detail::note_release(&is_set_);
  is_set_.store(true, detail::release);  // Pairs with the load in `is_set`.
}

void Event::blocking_wait() {
  detail::require_may_block("Event::blocking_wait", "co_await event.wait()");
  Await until_set = wait();
  until_set.block();
  until_set.await_resume();
}

bool Event::Await::enlist() {
  const detail::Locked locked(event_.lock_);
  if (event_.is_set()) return false;
  event_.waiters_.push(*this);
  return true;
}

bool Event::Await::withdraw() noexcept {
  const detail::Locked locked(event_.lock_);
  return event_.waiters_.remove(*this);
}

}  // namespace bulkhead
