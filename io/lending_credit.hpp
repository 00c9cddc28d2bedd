#pragma once

#include <algorithm>
#include <chrono>

namespace bulkhead::detail {

/// Decides whether an IO thread lends its CPU to the worker that is pinned there.
///
/// A short loan saves waking another CPU. A long one holds up IO, and leaves other workers asleep.
/// So short loans earn credit, long ones spend it, and a debt is forgiven only slowly.
class LendingCredit {
 public:
  /// Counts a chance to lend, and says whether to take it.
  bool allows_loan() noexcept {
    if (credit_ >= Time::zero()) return true;
    credit_ += forgiven;
    return false;
  }

  void add_loan(std::chrono::nanoseconds length) noexcept {
    credit_ = std::clamp(credit_ + std::min(earned, break_even - length), -most_debt, most_credit);
  }

 private:
  using Time = std::chrono::nanoseconds;

  static constexpr Time break_even = std::chrono::microseconds(60);
  static constexpr Time earned = std::chrono::microseconds(15);
  static constexpr Time forgiven = std::chrono::microseconds(1);
  static constexpr Time most_credit = std::chrono::milliseconds(4);
  static constexpr Time most_debt = std::chrono::milliseconds(4);

  Time credit_{};
};

}  // namespace bulkhead::detail
