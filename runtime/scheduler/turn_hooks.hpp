#pragma once

#include <memory>
#include <string>

#include "bulkhead/config.hpp"
#include "bulkhead/detail/cancel/stop_scope.hpp"

namespace bulkhead::detail {

/// Calls a pool's `on_resume` as a thread takes up work of a job, and `on_suspend` as it lets go.
/// The calls on one thread never nest: the turn that was under way is suspended meanwhile.
class TurnHooks {
 public:
  /// `scope` is that of the work. It may end before this does.
  explicit TurnHooks(const StopScope* scope) noexcept;
  TurnHooks(const TurnHooks&) = delete;
  TurnHooks& operator=(const TurnHooks&) = delete;
  ~TurnHooks();

  /// For a job that ends, so that whoever hears of that finds this thread's last hook called.
  static void end_early(const JobIdentity& job) noexcept {
    if (current_ != nullptr && current_->job_ == &job) [[unlikely]] {
      current_->end();
    }
  }

 private:
  void call(std::function<void(std::string_view)> Hooks::* hook) const noexcept;
  void end() noexcept;

  static inline constinit thread_local TurnHooks* current_ = nullptr;

  TurnHooks* outer_ = std::exchange(current_, this);
  const JobIdentity* job_;  // Only to compare with.
  const Environment* pool_ = nullptr;
  std::shared_ptr<const Hooks> hooks_;  // Null if there are none, or none left to call.
  std::string name_;
  Ref<const ContextValues> context_;
};

}  // namespace bulkhead::detail
