#pragma once

#include <cstdint>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Lets a worker push to its deques without a fence while nobody sleeps who could use the work.
///
/// Invariant: after a push, either the pusher sees the sleeper or the sleeper sees the push. While
/// the flag is not `quiet`, the pusher fences and looks for sleepers after every push. Only the
/// pusher sets `armed`, so a sleeper who reads that can rely on it. A sleeper who reads anything
/// else raises the flag and pays for both sides with a heavy fence.
template <class Sync = NativeSync>
class Demand {
 public:
  /// Pusher, after each push: must it call `answer`?
  bool raised() const noexcept {
    Sync::light_fence();  // Pairs with the sleeper's heavy fence.
    return state_.load(relaxed) != quiet;
  }

  /// Pusher. `wake_sleepers` wakes whom it should, and returns whether anybody was asleep.
  template <class WakeSleepers>
  void answer(WakeSleepers&& wake_sleepers) noexcept {
    state_.store(Sync::has_heavy_fence() ? quiet : armed, relaxed);
    Sync::fence();  // Pairs with the sleeper's fence between announcing itself and `request`.
    Sync::weak_point();
    if (wake_sleepers()) arm();
  }

  /// Pusher, whenever it is cheap to: spares the next sleeper a heavy fence.
  void arm() noexcept {
    if (state_.load(relaxed) != armed) state_.store(armed, relaxed);  // Sleepers keep the line.
  }

  /// Sleeper, or a thief that wants an answer. True if it needs a heavy fence before its last look
  /// at the pusher's deques.
  bool request() noexcept {
    std::uint32_t seen = state_.load(relaxed);
    Sync::weak_point();
    if (seen == quiet) state_.compare_exchange_strong(seen, requested, relaxed, relaxed);
    return seen != armed;
  }

 private:
  enum : std::uint32_t { quiet, requested, armed };
  typename Sync::template Atomic<std::uint32_t> state_{armed};
};

}  // namespace bulkhead::detail
