#pragma once

#include <cstddef>

#include "bulkhead/detail/sync/channel_buffer.hpp"
#include "bulkhead/detail/sync/wait_queue.hpp"

namespace bulkhead::detail {

/// The part of a channel that does not depend on its items' type. It decides where each item goes,
/// and its caller then moves the item, so no user code runs under a lock.
///
/// Invariant, under the lock: senders wait only while the buffer is full, and receivers only while
/// it is empty. While any do, no claim succeeds without the lock. A waiter leaves its queue in the
/// same step that decides its item's way, so a stop finds it either untouched or done.
class ChannelCore {
 public:
  using Buffer = ChannelBuffer<>;
  using Slot = Buffer::Slot;
  class Transfer;

  /// What the caller of a send or a receive must now do. It is empty if no item is to move.
  struct Route {
    explicit operator bool() const noexcept { return slot != nullptr || partner != nullptr; }

    Slot* slot = nullptr;           ///< The caller's item goes to or comes from here, if it is set,
    Transfer* partner = nullptr;    ///< and else from this waiter, which it must then wake.
    Slot* partners_slot = nullptr;  ///< Where the item of a waiting sender goes, if both are set.
  };

  /// A send or a receive that may wait.
  class Transfer : public QueuedWait {
   public:
    Transfer(ChannelCore& channel, Side side) noexcept : channel_(channel), side_(side) {}
    Transfer(Transfer&& other) noexcept
        // NOLINTNEXTLINE(bugprone-use-after-move): only the base has been moved
        : QueuedWait(std::move(other)), channel_(other.channel_), side_(other.side_) {}

    /// For the partner that has served it. Two tasks of one pool that talk stay on one worker, even
    /// if they began on different nodes.
    void wake() noexcept {
      const ResumeTarget& here = this_thread.target;
      if (target.executor == here.executor && !target.affinity.strict && !here.affinity.strict) {
        target.affinity.node = here.affinity.node;
      }
      dispatch();
    }

   protected:
    ~Transfer() = default;

    /// True if it waits. Otherwise it sets `route`, unless it is stopped.
    bool begin_transfer(std::coroutine_handle<> waiter, Route& route);
    /// The same on the calling thread, which it blocks for as long as it waits.
    void block_for_transfer(Route& route);

    ChannelCore& channel_;

   private:
    bool enlist() final;
    bool withdraw() noexcept final;
    std::string source() const final {
      return side_ == Side::sender ? "room in a channel" : "a channel";
    }

    Side side_;
    Route* route_;  // On the stack of whoever begins the wait.
  };

  ChannelCore(std::size_t capacity, Buffer::Shape shape) noexcept : buffer_(capacity, shape) {}

  /// Without a lock. If it gives null, `try_route` or a `Transfer` must follow.
  [[gnu::always_inline]] Slot* try_claim(Side side) noexcept { return buffer_.try_claim(side); }
  /// Leaves `route` empty if that would mean a wait. Throws bad_alloc, with nothing changed.
  void try_route(Side side, Route& route);
  /// For the channel's destructor: the slot of the next item that is left, or null.
  Slot* take_leftover() noexcept;

  void close() noexcept;
  bool closed() const noexcept;
  std::size_t size() const noexcept;
  std::size_t capacity() const noexcept { return buffer_.capacity(); }

 private:
  void route_locked(Side side, Route& route);
  WaitQueue& queue_of(Side side) noexcept { return side == Side::sender ? senders_ : receivers_; }

  Buffer buffer_;
  mutable Lock lock_;
  bool closed_ = false;
  // A hint, read without the lock: whether the last transfer to wait has yet to be met.
  std::atomic<bool> has_waiter_{false};
  WaitQueue senders_;
  WaitQueue receivers_;
};

[[noreturn]] void throw_spent_send();

}  // namespace bulkhead::detail
