#pragma once

#include <utility>

#include "bulkhead/detail/threads/thread_state.hpp"
#include "runtime/base/adaptive_spin.hpp"
#include "runtime/base/futex.hpp"

namespace bulkhead::detail {

/// An executor whose only thread is the one that waits on it.
class Inbox final : public Executor {
 public:
  void schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept override {
    NativeSync::Word& arrivals = arrivals_;
    bool was_asleep = false;
    {
      const Locked locked(lock_);
      for (Runnable* runnable : batch) queue_.push_back(*runnable);
      arrivals.store(arrivals.load(relaxed) + 1, relaxed);
      was_asleep = std::exchange(is_asleep_, false);
    }
    if (was_asleep) NativeSync::wake(arrivals);  // The inbox may be gone by now.
  }

  /// Null if it is empty.
  Runnable* try_take() noexcept {
    const Locked locked(lock_);
    return queue_.pop_front();
  }

  /// Null once `until` has come.
  Runnable* take(TimePoint until = TimePoint::max()) noexcept {
    static constinit thread_local AdaptiveSpin spin;
    for (bool sleeps = until != TimePoint::max() || !spin.is_worth_it();; sleeps = true) {
      std::uint32_t seen = 0;
      {
        const Locked locked(lock_);
        if (Runnable* runnable = queue_.pop_front()) return runnable;
        seen = arrivals_.load(relaxed);
        is_asleep_ = sleeps;
      }
      if (!sleeps) {
        spin.until([&] { return arrivals_.load(relaxed) != seen; });
      } else if (!futex_wait_until(arrivals_, seen, until)) {
        return nullptr;
      }
    }
  }

 private:
  Lock lock_;
  NativeSync::Word arrivals_{0};  // Written under the lock, which orders the queue.
  bool is_asleep_ = false;
  RunnableFifo queue_;
};

}  // namespace bulkhead::detail
