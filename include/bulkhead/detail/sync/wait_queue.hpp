#pragma once

#include "bulkhead/detail/base/list.hpp"
#include "bulkhead/detail/cancel/wait.hpp"
#include "bulkhead/detail/probes/dependencies.hpp"

namespace bulkhead::detail {

/// A wait that takes its place in a `WaitQueue`.
class QueuedWait : public Wait {
 public:
  QueuedWait() noexcept {}  // NOLINT(modernize-use-equals-default): leaves the link uninitialised
  QueuedWait(QueuedWait&& other) noexcept : Wait(std::move(other)) {}

  static bool is_operation() noexcept { return true; }

 protected:
  ~QueuedWait() = default;

 private:
  friend class WaitQueue;

  bool is_queued_;
  ListLink<QueuedWait> queue_link_;
};

/// The waiters of one source, in order. It is guarded by that source's lock.
class WaitQueue {
 public:
  bool empty() const noexcept { return waits_.empty(); }
  QueuedWait* front() const noexcept { return waits_.front(); }

  void push(QueuedWait& wait) noexcept {
    wait.is_queued_ = true;
    waits_.push_back(wait);
  }

  /// Null if it is empty.
  QueuedWait* pop() noexcept {
    QueuedWait* wait = waits_.pop_front();
    if (wait != nullptr) wait->is_queued_ = false;
    return wait;
  }

  /// For a wait that was pushed. False if it has left since.
  bool remove(QueuedWait& wait) noexcept {
    if (wait.is_queued_) waits_.remove(wait);
    return std::exchange(wait.is_queued_, false);
  }

 private:
  List<QueuedWait, &QueuedWait::queue_link_> waits_;
};

/// Dispatches the waits that were served when it ends. Make it before taking the source's lock,
/// since a waiter that goes on may destroy the source.
class Served {
 public:
  Served() = default;
  Served(const Served&) = delete;
  Served& operator=(const Served&) = delete;
  ~Served() {
    while (Runnable* wait = waits_.pop_front()) {
      profile_point(AtPoint::arrive, wait);  // A thread that blocks has no pool to note this.
      static_cast<QueuedWait*>(wait)->dispatch();
    }
  }

  void add(QueuedWait& wait) noexcept { waits_.push_back(wait); }
  void add_all(WaitQueue& queue) noexcept {
    while (QueuedWait* wait = queue.pop()) add(*wait);
  }

 private:
  RunnableFifo waits_;
};

}  // namespace bulkhead::detail
