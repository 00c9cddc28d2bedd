#pragma once

#include "bulkhead/detail/threads/thread_state.hpp"
#include "runtime/base/futex.hpp"

namespace bulkhead::detail {

/// An executor whose only thread is the one that waits on it.
class Inbox final : public Executor {
 public:
  void schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept override {
    NativeSync::Word& arrivals = arrivals_;
    {
      const Locked locked(lock_);
      for (Runnable* runnable : batch) queue_.push_back(*runnable);
      arrivals.fetch_add(1, relaxed);
    }
    NativeSync::wake(arrivals);  // The inbox may be gone by now.
  }

  /// Null if it is empty.
  Runnable* try_take() noexcept {
    const Locked locked(lock_);
    return queue_.pop_front();
  }

  /// Null once `until` has come.
  Runnable* take(TimePoint until = TimePoint::max()) noexcept {
    for (;;) {
      std::uint32_t seen = 0;
      {
        const Locked locked(lock_);
        if (Runnable* runnable = queue_.pop_front()) return runnable;
        seen = arrivals_.load(relaxed);
      }
      if (!futex_wait_until(arrivals_, seen, until)) return nullptr;
    }
  }

 private:
  Lock lock_;
  RunnableFifo queue_;
  NativeSync::Word arrivals_{0};
};

}  // namespace bulkhead::detail
