#pragma once

#include <cstddef>
#include <memory>

#include "bulkhead/detail/cancel/wait.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"

namespace bulkhead::detail {

/// An item of any type. Only pointers move under a channel's lock, so no user code runs there.
struct Message : PooledObject {
  virtual ~Message() = default;
  Message* next = nullptr;
};

using MessagePtr = std::unique_ptr<Message>;

/// Invariant, under the lock: each message has one owner, the buffer or a transfer. It changes
/// hands in the same step that ends the transfer's wait, so a stop finds it either untouched or
/// done. Senders wait only while the buffer is full, and receivers only while it is empty.
class ChannelCore {
 public:
  /// A send, which starts with a message, or a receive, which starts without one.
  class Transfer : public Wait {
   public:
    Transfer(ChannelCore& channel, MessagePtr sent) noexcept
        : message_(std::move(sent)), channel_(channel), sends_(message_ != nullptr) {}
    Transfer(Transfer&&) noexcept = default;

    static bool is_operation() noexcept { return true; }

   protected:
    ~Transfer() = default;

    MessagePtr message_;

   private:
    friend class ChannelCore;
    bool enlist() final;
    bool withdraw() noexcept final;
    std::string source() const final { return sends_ ? "room in a channel" : "a channel"; }

    ChannelCore& channel_;
    bool sends_;
    bool waiting_ = false;
    ListLink<Transfer> queue_link_{};
  };

  explicit ChannelCore(std::size_t capacity) noexcept : capacity_(capacity) {}
  ChannelCore(const ChannelCore&) = delete;
  ChannelCore& operator=(const ChannelCore&) = delete;
  ~ChannelCore();

  /// Hands `message` over, or fills it if it is null, where that needs no wait.
  void try_transfer(MessagePtr& message) noexcept { transfer(message, nullptr); }
  void close() noexcept;

  bool closed() const noexcept;
  std::size_t size() const noexcept;
  std::size_t capacity() const noexcept { return capacity_; }

 private:
  using WaitQueue = List<Transfer, &Transfer::queue_link_>;

  bool transfer(MessagePtr& message, Transfer* waiter) noexcept;
  Transfer* give_locked(MessagePtr& message) noexcept;
  Transfer* take_locked(MessagePtr& message) noexcept;
  static Transfer* dequeue(WaitQueue& queue) noexcept;
  WaitQueue& queue_of(const Transfer& waiter) noexcept {
    return waiter.sends_ ? senders_ : receivers_;
  }

  mutable Lock lock_;
  bool closed_ = false;
  std::size_t capacity_;
  std::size_t size_ = 0;
  Fifo<Message, &Message::next> buffer_;
  WaitQueue senders_;
  WaitQueue receivers_;
};

}  // namespace bulkhead::detail
