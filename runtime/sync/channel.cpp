#include "bulkhead/detail/sync/channel_core.hpp"

namespace bulkhead::detail {
namespace {

Side opposite(Side side) noexcept { return side == Side::sender ? Side::receiver : Side::sender; }

}  // namespace

void throw_spent_send() {
  throw UsageError("a channel's send is awaited once: call send again for another item");
}

void ChannelCore::route_locked(Side side, Route& route) {
  WaitQueue& others = queue_of(opposite(side));
  if (others.empty() && (side == Side::receiver || !closed_)) {
    route.slot = buffer_.claim(side, true);
    return;
  }
  buffer_.close_window(side);
  if (side == Side::receiver && capacity() != 0) {
    buffer_.reserve();
    route.slot = buffer_.claim(Side::receiver, false);
    route.partners_slot = buffer_.claim(Side::sender, false);
  }
  route.partner = static_cast<Transfer*>(others.pop());
  has_waiter_.store(!others.empty(), relaxed);
}

void ChannelCore::try_route(Side side, Route& route) {
  const Locked locked(lock_);
  route_locked(side, route);
}

ChannelCore::Slot* ChannelCore::take_leftover() noexcept {
  const Locked locked(lock_);  // Another thread may be returning from `close`.
  return buffer_.claim(Side::receiver, false);
}

void ChannelCore::close() noexcept {
  Served served;
  const Locked locked(lock_);
  closed_ = true;
  buffer_.close_window(Side::sender);
  served.add_all(senders_);
  served.add_all(receivers_);
}

bool ChannelCore::closed() const noexcept {
  const Locked locked(lock_);
  return closed_;
}

std::size_t ChannelCore::size() const noexcept {
  const Locked locked(lock_);
  return buffer_.size();
}

bool ChannelCore::Transfer::begin_transfer(std::coroutine_handle<> waiter, Route& route) {
  if (channel_.has_waiter_.load(relaxed) && !this_thread.scope->is_stopped()) {
    channel_.try_route(side_, route);
    if (route) return false;
  }
  route_ = &route;
  capture(waiter);
  return begin();
}

void ChannelCore::Transfer::block_for_transfer(Route& route) {
  if (this_thread.scope == nullptr || this_thread.scope->stop_reason() == Status::ok) {
    route.slot = channel_.try_claim(side_);
  }
  if (route) return;
  route_ = &route;
  block();
}

bool ChannelCore::Transfer::enlist() {
  const Locked locked(channel_.lock_);
  channel_.route_locked(side_, *route_);
  if (*route_ || channel_.closed_) return false;
  // From here on the other side comes by the lock, and so finds this wait.
  if (channel_.buffer_.close_window(opposite(side_))) channel_.route_locked(side_, *route_);
  if (*route_) return false;
  channel_.queue_of(side_).push(*this);
  channel_.has_waiter_.store(true, relaxed);
  return true;
}

bool ChannelCore::Transfer::withdraw() noexcept {
  const Locked locked(channel_.lock_);
  return channel_.queue_of(side_).remove(*this);
}

}  // namespace bulkhead::detail
