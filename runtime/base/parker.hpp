#pragma once

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Lets one thread sleep until others have work for it. While it is awake, that costs them the read
/// of one word. It sleeps on a futex, unless both sides bring another way, such as an eventfd.
///
/// Invariant: the sleeper announces its sleep and then looks for work; the others publish work and
/// then look for the announcement. All four are sequentially consistent, so one side sees the
/// other.
template <class Sync = NativeSync>
class Parker {
 public:
  /// From any thread, once it has published work.
  void wake() noexcept {
    wake([this] { wake_futex(); });
  }

  /// The `notify` for a sleep on the futex.
  void wake_futex() noexcept { Sync::wake(is_asleep_); }

  /// Calls `notify` if the thread sleeps or is about to. Of several callers, only one does.
  template <class Notify>
  void wake(Notify&& notify) noexcept {
    // Both pair with the store in `sleep_unless`. The exchange also picks the caller.
    if (is_asleep_.load(seq_cst) != 0 && is_asleep_.exchange(0, acquire) != 0) [[unlikely]] {
      notify();
    }
  }

  /// For the one thread that sleeps here.
  template <class HasWork>
  void sleep_unless(HasWork&& has_work) {
    sleep_unless(has_work, [this] {
      while (is_asleep_.load(relaxed) != 0) Sync::wait(is_asleep_, 1);
    });
  }

  /// `sleep` must return after a `notify`, even one that came before it began. It may return
  /// sooner.
  template <class HasWork, class Sleep>
  void sleep_unless(HasWork&& has_work, Sleep&& sleep) {
    is_asleep_.store(1, seq_cst);  // Pairs with the load in `wake`.
    if (!has_work()) sleep();
    is_asleep_.store(0, relaxed);
  }

 private:
  alignas(cache_line) typename Sync::Word is_asleep_{0};
};

}  // namespace bulkhead::detail
