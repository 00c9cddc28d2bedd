#include "bulkhead/detail/sync/channel_core.hpp"

namespace bulkhead::detail {

ChannelCore::~ChannelCore() {
  while (const Message* message = buffer_.pop_front()) delete message;
}

ChannelCore::Transfer* ChannelCore::dequeue(WaitQueue& queue) noexcept {
  Transfer* waiter = queue.pop_front();
  if (waiter != nullptr) waiter->waiting_ = false;
  return waiter;
}

/// Returns the receiver that got the message, if one did.
ChannelCore::Transfer* ChannelCore::give_locked(MessagePtr& message) noexcept {
  if (closed_) return nullptr;
  Transfer* receiver = dequeue(receivers_);
  if (receiver != nullptr) {
    BULKHEAD_ASSERT(size_ == 0 && senders_.empty());
    receiver->message_ = std::move(message);
  } else if (size_ < capacity_) {
    buffer_.push_back(*message.release());
    ++size_;
  }
  return receiver;
}

/// Returns the sender that this made room for, if any.
ChannelCore::Transfer* ChannelCore::take_locked(MessagePtr& message) noexcept {
  Transfer* sender = dequeue(senders_);
  if (sender != nullptr) {
    BULKHEAD_ASSERT(size_ == capacity_ && receivers_.empty());
    buffer_.push_back(*sender->message_.release());
  } else if (size_ != 0) {
    --size_;
  }
  message.reset(buffer_.pop_front());
  return sender;
}

/// True if `waiter` was queued.
bool ChannelCore::transfer(MessagePtr& message, Transfer* waiter) noexcept {
  Transfer* partner = nullptr;
  {
    const Locked locked(lock_);
    const Message* before = message.get();
    partner = before != nullptr ? give_locked(message) : take_locked(message);
    if (message.get() == before && !closed_ && waiter != nullptr) {
      waiter->waiting_ = true;
      queue_of(*waiter).push_back(*waiter);
      return true;
    }
  }
  if (partner != nullptr) partner->dispatch();
  return false;
}

void ChannelCore::close() noexcept {
  RunnableFifo woken;
  {
    const Locked locked(lock_);
    closed_ = true;
    for (WaitQueue* queue : {&senders_, &receivers_}) {
      while (Transfer* waiter = dequeue(*queue)) woken.push_back(*waiter);
    }
  }
  // A waiter that goes on may destroy the channel.
  while (Runnable* waiter = woken.pop_front()) static_cast<Transfer*>(waiter)->dispatch();
}

bool ChannelCore::closed() const noexcept {
  const Locked locked(lock_);
  return closed_;
}

std::size_t ChannelCore::size() const noexcept {
  const Locked locked(lock_);
  return size_;
}

bool ChannelCore::Transfer::enlist() {
  if (sends_ != (message_ != nullptr)) {
    throw UsageError("a channel's send is awaited once: call send again for another item");
  }
  return channel_.transfer(message_, this);
}

bool ChannelCore::Transfer::withdraw() noexcept {
  const Locked locked(channel_.lock_);
  if (waiting_) channel_.queue_of(*this).remove(*this);
  return std::exchange(waiting_, false);
}

}  // namespace bulkhead::detail
