#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "bulkhead/errors.hpp"

namespace bulkhead {

class UnstartedJob;

/// What a full pool does with one more job: a named policy, or a handler that takes the work.
class WhenFull {
 public:
  /// docs/guide.md says what each does. `hand_over` stands for a handler.
  enum Policy : unsigned char { wait, reject, caller_runs, drop_oldest, hand_over };
  using Handler = std::function<void(UnstartedJob&&)>;

  /// A named policy.
  WhenFull(Policy policy = wait) : policy_(policy) {}

  /// The handler runs on the submitter's thread. What it throws goes to `Config::on_error`.
  template <std::invocable<UnstartedJob&&> F>
  WhenFull(F handler)
      : policy_(hand_over), handler_(std::make_shared<Handler>(std::move(handler))) {}

  Policy policy() const noexcept { return policy_; }
  /// Null for a named policy.
  const Handler* handler() const noexcept { return handler_.get(); }

  friend bool operator==(const WhenFull&, const WhenFull&) = default;

 private:
  Policy policy_;
  std::shared_ptr<const Handler> handler_;
};

/// As the source spells it.
std::string_view to_string(WhenFull::Policy policy) noexcept;

}  // namespace bulkhead
