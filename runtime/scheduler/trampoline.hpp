#pragma once

#include <coroutine>
#include <utility>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/probes/dependencies.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead::detail {

/// While other work waits, a job keeps a worker for at most this many resumptions.
inline constexpr int slice = 256;

/// How much stack coroutines may use to call each other directly.
inline constexpr std::uintptr_t nesting_bytes = 16 << 10;

/// Runs `first` and all that it hands on to. `interrupt` is asked at the end of each slice, and
/// returns true if it has taken the next coroutine away.
template <class Interrupt>
void execute(Runnable& first, Interrupt&& interrupt) noexcept {
  BULKHEAD_ASSERT(!this_thread.resume_next && this_thread.run_next == nullptr);
  const auto floor = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - nesting_bytes;
  this_thread.stack_floor = own_strand == nullptr ? floor : no_direct_calls;
  this_thread.scope = first.scope;
  first.run(first);
  for (;;) {
    if (const std::coroutine_handle<> next = this_thread.resume_next) {
      BULKHEAD_ASSERT(!next.done());
      this_thread.resume_next = {};
      if (--this_thread.slice_left <= 0) {
        this_thread.slice_left = slice;
        profile_point(AtPoint::forget, nullptr);  // Only to learn whether a profile has ended.
        if (own_strand == nullptr) this_thread.stack_floor = floor;
        if (interrupt(next)) break;
      }
      next.resume();
    } else if (Runnable* runnable = this_thread.run_next) {
      this_thread.run_next = nullptr;
      runnable->run(*runnable);
    } else {
      break;
    }
  }
  this_thread.scope = nullptr;
}

inline void execute(Runnable& first) noexcept {
  execute(first, [](std::coroutine_handle<>) { return false; });
}

}  // namespace bulkhead::detail
