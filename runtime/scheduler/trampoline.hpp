#pragma once

#include <coroutine>
#include <utility>

#include "bulkhead/detail/thread_state.hpp"

namespace bulkhead::detail {

/// Runs `first` and all that it hands on to, on a flat stack. `interrupt` is asked before each
/// resumption, and returns true if it has taken the coroutine away.
template <class Interrupt>
void execute(Runnable& first, Interrupt&& interrupt) noexcept {
  this_thread.scope = first.scope;
  first.run(first);
  for (;;) {
    if (const std::coroutine_handle<> next = this_thread.resume_next) {
      this_thread.resume_next = {};
      if (interrupt(next)) break;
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
