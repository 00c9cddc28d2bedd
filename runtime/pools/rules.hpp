#pragma once

#include <atomic>
#include <memory>

#include "bulkhead/config.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// The settings that compute and blocking pools share.
struct Rules {
  std::size_t capacity;
  std::size_t max_active;
  WhenFull when_full;
  Duration max_wait;
  Hooks hooks;

  template <class PoolConfig>
  static std::shared_ptr<const Rules> from(const PoolConfig& config) {
    return std::make_shared<const Rules>(
        Rules{config.capacity, config.max_active, config.when_full, config.max_wait, config.hooks});
  }
};

/// The rules in force. What every job asks of them can be read without the lock.
class CurrentRules {
 public:
  std::shared_ptr<const Rules> get() const noexcept {
    const Locked locked(lock_);
    return rules_;
  }

  void set(std::shared_ptr<const Rules> rules) noexcept {
    max_wait_.store(rules->max_wait, relaxed);
    policy_.store(rules->when_full.policy(), relaxed);
    has_job_hooks_.store(rules->hooks.before_job || rules->hooks.after_job, relaxed);
    const Locked locked(lock_);
    rules_.swap(rules);
  }

  Duration max_wait() const noexcept { return max_wait_.load(relaxed); }
  WhenFull::Policy policy() const noexcept { return policy_.load(relaxed); }
  bool has_job_hooks() const noexcept { return has_job_hooks_.load(relaxed); }

 private:
  std::atomic<Duration> max_wait_{Duration::never()};
  std::atomic<WhenFull::Policy> policy_{WhenFull::wait};
  std::atomic<bool> has_job_hooks_{false};
  alignas(cache_line) mutable Lock lock_;
  std::shared_ptr<const Rules> rules_;
};

}  // namespace bulkhead::detail
