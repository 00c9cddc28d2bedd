#pragma once

#include <cstdint>

#include "bulkhead/duration.hpp"

namespace bulkhead::detail {

class TimerQueue;

/// An entry in one of the runtime's timer queues. It lives in its owner's frame or record.
struct Timer {
  Timer() noexcept {}  // NOLINT(modernize-use-equals-default): leaves the heap's part uninitialised
  /// Only a timer that was never armed can move.
  Timer(Timer&& /*other*/) noexcept {}

  /// Runs on the timer thread, or on a worker between two turns: be brief and run no user code.
  void (*fire)(Timer&) noexcept = nullptr;
  TimerQueue* queue = nullptr;  ///< Null until it is first armed.

  // `TimerHeap`'s own, under the lock of that queue.
  union {
    TimePoint due;
  };
  std::uint32_t order;
  std::uint32_t position;
  Timer* earlier;
  Timer* later;
};

}  // namespace bulkhead::detail
