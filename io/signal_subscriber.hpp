#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <optional>
#include <vector>

#include "runtime/base/owned_fd.hpp"

namespace bulkhead::detail {

/// Collects some of the process's signals in a pipe, a byte for each.
///
/// A handler does that, since a signalfd sees only what every thread blocks. There is a signalfd
/// too, for a program that does block them everywhere.
///
/// Invariant: a handler counts itself in and then reads the list of subscribers; a subscriber
/// leaves that list and then waits for the count to be 0. All four are sequentially consistent, so
/// no handler touches one that is gone.
class SignalSubscriber {
 public:
  explicit SignalSubscriber(const std::vector<int>& numbers);
  SignalSubscriber(const SignalSubscriber&) = delete;
  SignalSubscriber& operator=(const SignalSubscriber&) = delete;
  ~SignalSubscriber();

  /// Never blocks. If it finds none, one of `descriptors` becomes readable with the next.
  std::optional<int> take() noexcept;
  std::array<int, 2> descriptors() const noexcept { return {out_.get(), blocked_.get()}; }

 private:
  static void handle(int number) noexcept;
  static void forget_all() noexcept;
  void leave() noexcept;

  const int process_;
  sigset_t numbers_{};
  OwnedFd out_;
  OwnedFd in_;
  OwnedFd blocked_;
  std::array<std::atomic<int>, NSIG> kept_{};  // In the pipe, by number.
  std::atomic<SignalSubscriber*> next_{nullptr};
};

}  // namespace bulkhead::detail
