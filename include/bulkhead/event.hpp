#pragma once

#include <atomic>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/sync/wait_queue.hpp"

namespace bulkhead {

/// A flag that any number of tasks can wait for. It starts unset, and once set stays so until
/// `reset`. What a thread did before `set` is seen by those that it lets go on. Any thread may call
/// its members, at once. It must outlive its waiters, the last of which may destroy it.
class Event {
 public:
  /// What `wait` gives.
  class [[nodiscard]] Await final : public detail::QueuedWait {
   public:
    explicit Await(Event& event) noexcept : event_(event) {}

    bool try_now() const noexcept { return event_.is_set(); }
    void await_resume() { end_or_throw(); }
    std::exception_ptr take_error() noexcept { return end_with_error(); }

   private:
    bool enlist() override;
    bool withdraw() noexcept override;
    std::string source() const override { return "an event"; }

    Event& event_;
  };

  Event() = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  /// Waits for a `set` that is just returning.
  ~Event() {
    const detail::Locked locked(lock_);
    BULKHEAD_ASSERT(waiters_.empty());
  }

  /// `co_await event.wait();` in a `Task` goes on once the event is set, even if it is reset again
  /// before then. A stop ends the wait, and is thrown.
  Await wait() noexcept { return Await(*this); }
  /// As `wait`, but blocks the thread. A `UsageError` on a compute worker.
  void blocking_wait();

  /// Lets every waiter go on, and later ones too.
  void set() noexcept;
  /// Makes later waiters wait again.
  void reset() noexcept { is_set_.store(false, detail::relaxed); }

  /// Whether a wait would go on at once.
  bool is_set() const noexcept {
    if (!is_set_.load(detail::acquire)) return false;  // Pairs with the store in `set`.
    detail::note_acquire(&is_set_);
    return true;
  }

 private:
  std::atomic<bool> is_set_{false};  // Raised under the lock, so nobody waits while it is up.
  detail::Lock lock_;
  detail::WaitQueue waiters_;
};

}  // namespace bulkhead
