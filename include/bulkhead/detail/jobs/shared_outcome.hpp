#pragma once

#include <atomic>
#include <coroutine>
#include <optional>

#include "bulkhead/detail/jobs/outcome_wait.hpp"

namespace bulkhead::detail {

/// The state behind a `SharedFuture`: the one observer of a completion, whose outcome it leaves in
/// place for any number of readers.
///
/// A reader that has to wait does so for a *follower*, a completion of its own whose input is the
/// source. So permits and blocked threads reach the work as they do through any future, while a
/// reader's stop ends that wait alone.
class SharedOutcome final : private Callback, public PooledObject {
  class Follower;

 public:
  /// A task's wait.
  class [[nodiscard]] Await : public NativeAwaitable {
   public:
    explicit Await(Ref<SharedOutcome> shared) noexcept : shared_(std::move(shared)) {}
    /// Only one that has not begun can move.
    Await(Await&& other) noexcept : shared_(std::move(other.shared_)) {}

    bool await_ready() const noexcept { return false; }
    bool await_suspend(AwaitingTask waiter) {
      return shared_->ready() ? suspend_if_slice_ends(waiter) : wait(waiter);
    }

   protected:
    /// As `SharedOutcome::value`, or throws the waiter's stop.
    const void* end() {
      if (wait_) stop_following();
      return shared_->value();
    }

   private:
    struct FollowerWait final : CompletionWait {
      using CompletionWait::CompletionWait;
      using Wait::suspend;
    };

    bool wait(std::coroutine_handle<> waiter);
    void stop_following();

    Ref<SharedOutcome> shared_;
    Ref<Completion> follower_;
    std::optional<FollowerWait> wait_;
  };

  /// Takes the observer's part in `source`.
  void start(Ref<Completion> source) noexcept;

  void retain() noexcept { refs_.add(); }
  void drop() noexcept;

  bool ready() const noexcept { return source_->ready(); }
  void cancel() const noexcept { source_->cancel(); }

  /// As `Completion::block_for`.
  void block_for(Duration limit);

  /// Points to a std::optional<Value<T>>, or throws the error. If it is not ready, the caller must
  /// be stopped, and it throws that.
  const void* value();

 private:
  friend struct DebugLayout;

  Ref<Completion> follow();
  void unfollow(Completion& follower) noexcept;
  void release_followers() noexcept;

  RefCount refs_;
  std::atomic<bool> has_thrown_{false};  // Orders no memory: it is read after the last `drop`.
  Ref<Completion> source_;
  Lock lock_;
  struct Link {
    ListLink<Link> link;
  };
  List<Link, &Link::link> followers_;  // Each is counted. Under the lock.
};

}  // namespace bulkhead::detail
