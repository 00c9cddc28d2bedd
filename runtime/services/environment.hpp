#pragma once

#include <memory>
#include <string>
#include <utility>

#include "runtime/base/text.hpp"
#include "runtime/services/services.hpp"

namespace bulkhead::detail {

/// What a pool of any kind offers to the code that runs in it. Its callbacks are its own, so that
/// pools fail apart.
class Environment {
 public:
  Environment(std::shared_ptr<Services> services, std::string name)
      : services_(std::move(services)), name_(std::move(name)) {}
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;

  const std::string& name() const noexcept { return name_; }
  /// As in `pool "cpu"`, for messages.
  const std::string& label() const noexcept { return label_; }
  Services& services() const noexcept { return *services_; }
  Timers& timers() const noexcept { return services_->timers; }

  /// Null unless the pool has an `on_resume` or an `on_suspend`.
  virtual std::shared_ptr<const Hooks> turn_hooks() const noexcept { return nullptr; }

  /// Runs user code in place if this thread may, and else through `callbacks`.
  void run_user_code(Runnable& runnable) noexcept {
    this_thread.role == Role::service ? callbacks.post(runnable) : runnable.run(runnable);
  }

 protected:
  ~Environment() = default;

 private:
  std::shared_ptr<Services> services_;
  std::string name_;
  std::string label_ = "pool " + in_quotes(name_);

 public:
  Ledger ledger{services_->idle_watch};
  /// The library's own follow-up work, which may run destructors, `on_error` and `on_ready`.
  CallbackQueue callbacks{services_->callback_threads, &ledger};
  /// What is expected to block: stop callbacks, and other libraries' coroutines.
  CallbackQueue slow_callbacks{services_->callback_threads, nullptr};
};

}  // namespace bulkhead::detail
