#pragma once

#include <utility>

#include "runtime/jobs/job_pool.hpp"
#include "runtime/pools/job_life.hpp"

namespace bulkhead::detail {

/// Resumes the operations of jobs that never started, on the pool's callback threads. Its own
/// threads may all hang, or have ended.
class Unwinder final : public Executor, private Runnable {
 public:
  explicit Unwinder(JobPool& pool) noexcept : Runnable{&drain, {}, {}, {}}, pool_(pool) {}

  void schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept override {
    {
      const Locked locked(lock_);
      for (Runnable* resumption : batch) pending_.push_back(*resumption);
      if (std::exchange(is_posted_, true)) return;
    }
    pool_.environment().callbacks.post(*this);
  }

 private:
  static void drain(Runnable& runnable) noexcept {
    auto& self = static_cast<Unwinder&>(runnable);
    const auto kept_alive = self.pool_.share();
    while (Runnable* resumption = self.take()) execute_nested(*resumption, {&self, {}}, true);
  }

  Runnable* take() noexcept {
    const Locked locked(lock_);
    is_posted_ = !pending_.empty();
    return pending_.pop_front();
  }

  JobPool& pool_;
  Lock lock_;
  RunnableFifo pending_;
  bool is_posted_ = false;
};

}  // namespace bulkhead::detail
