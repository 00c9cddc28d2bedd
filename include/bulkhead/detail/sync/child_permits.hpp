#pragma once

#include <cstddef>
#include <string>

#include "bulkhead/detail/base/permit_counter.hpp"
#include "bulkhead/detail/sync/wait_queue.hpp"

namespace bulkhead::detail {

/// The limit of a task group: each child runs on a permit.
///
/// Children that only waited for permits could come to hold all of them. So when a child spawns at
/// the limit, the new child inherits the spawner's permit and starts at once. The spawner waits
/// until its heir has ended or has been given a permit of its own.
///
/// Invariant, under the counter's lock: a permit is `pending` exactly while its spawner is in the
/// queue. While any is, no permit is free and the counter is held. Whoever takes a spawner out
/// dispatches it.
class ChildPermits {
 public:
  class Request;

  /// A child's. It holds nothing at first, and gives back what it holds when it ends.
  class Permit {
   public:
    explicit Permit(ChildPermits& permits) noexcept : permits_(permits) {}
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;
    ~Permit();

    /// False at the limit.
    bool try_take() noexcept;

   private:
    friend class ChildPermits;

    ChildPermits& permits_;
    Request* pending_ = nullptr;
    bool is_held_ = false;
    bool was_requested_ = false;  // Then the other two belong to the lock.
  };

  /// A spawner's wait for `permit`.
  class [[nodiscard]] Request final : public QueuedWait {
   public:
    /// The spawner starts the child afterwards. A stop ends this wait.
    explicit Request(Permit& permit) noexcept : permits_(permit.permits_), permit_(permit) {
      permit.was_requested_ = true;
    }

    /// Starts `heir`, which owns `permit`, at `target`. No stop ends this wait, since the spawner
    /// has no permit to go on with.
    Request(Permit& permit, Runnable& heir, ResumeTarget target) noexcept : Request(permit) {
      heir_ = &heir;
      heir_target_ = target;
      ignore_stop();
    }

    void await_resume() { end_or_throw(); }

   private:
    friend class ChildPermits;
    bool enlist() override;
    bool withdraw() noexcept override;
    std::string source() const override { return "room in a task group"; }

    ChildPermits& permits_;
    Permit& permit_;
    Runnable* heir_ = nullptr;
    ResumeTarget heir_target_;
  };

  explicit ChildPermits(std::size_t limit) noexcept;

 private:
  using Counter = PermitCounter<>;

  bool take(Counter::Exact& exact, Permit& permit) noexcept;
  Request* dequeue(Counter::Exact& exact, Permit& permit) noexcept;
  void give_back(Permit& permit) noexcept;

  Counter free_;
  WaitQueue queue_;
};

}  // namespace bulkhead::detail
