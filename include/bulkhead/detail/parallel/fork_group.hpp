#pragma once

#include <atomic>
#include <exception>

#include "bulkhead/detail/base/float_mode.hpp"
#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/detail/scheduler/fork.hpp"

namespace bulkhead::detail {

/// What the forks of one loop or `scope` share. It lives on the stack of the caller, which alone
/// waits for them. So a thief never waits, and can leave its work to another at any time.
///
/// What derives from it should start a cache line, since thieves read it while that stack changes.
class ForkGroup {
 public:
  ForkGroup() noexcept { BULKHEAD_ASSERT(scope_ != nullptr); }
  ForkGroup(const ForkGroup&) = delete;
  ForkGroup& operator=(const ForkGroup&) = delete;

  Fork::Origin origin() noexcept { return {scope_, &latch_}; }
  FloatMode float_mode() const noexcept { return float_mode_; }

  /// Whether to begin nothing more, because of a failure or a stop. The caller then throws.
  [[gnu::always_inline]] bool is_over() noexcept {
    return has_failed() || (scope_->stop_reason() != Status::ok && fail_with_stop());
  }

  bool has_failed() const noexcept { return has_failed_.load(relaxed); }

  /// Keeps the exception that is being handled, if it is the first.
  void fail() noexcept;

  /// For the caller, once every fork has ended.
  void rethrow_failure() const {
    if (error_) [[unlikely]] {
      throw_failure();
    }
  }

 private:
  /// Always true.
  bool fail_with_stop() noexcept;
  [[noreturn]] void throw_failure() const;

  StopScope* scope_ = this_thread.scope;
  FloatMode float_mode_;
  std::exception_ptr error_;
  ForkLatch<> latch_;
  std::atomic<bool> has_failed_{false};  // Orders nothing: the latch orders `error_`.
};

}  // namespace bulkhead::detail
