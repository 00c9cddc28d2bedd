#pragma once

#include <pthread.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstddef>

#include "runtime/threads/static_tls.hpp"
#include "runtime/topology/id_mask.hpp"

// Inline, because the admin library starts threads too and the core does not export this.

namespace bulkhead::detail {

/// A blocked fault would kill the process without running its crash handler.
inline sigset_t all_but_faults() noexcept {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
    sigdelset(&signals, fault);
  }
  return signals;
}

/// pthread_create, with `stack_size` bytes for `main` to use. Signals are blocked, and the thread
/// is inside `mask` (if any), from the first instruction.
inline int create_thread(pthread_t& handle, std::size_t stack_size, IdMask* mask,
                         void* (*main)(void*), void* argument) noexcept {
  // Wider than a page, so that a large frame cannot step over it. glibc adds it to the size.
  constexpr std::size_t guard_size = std::size_t{64} << 10;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setguardsize(&attributes, guard_size);
  int error = pthread_attr_setstacksize(
      &attributes, std::max<std::size_t>(stack_size, PTHREAD_STACK_MIN) + static_tls_bound());
  if (error == 0 && mask != nullptr) {
    error = pthread_attr_setaffinity_np(&attributes, mask->bytes(), mask->cpu_set());
  }
  if (error == 0) {
    const sigset_t blocked = all_but_faults();
    sigset_t callers;
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    error = pthread_create(&handle, &attributes, main, argument);
    pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  }
  pthread_attr_destroy(&attributes);
  return error;
}

}  // namespace bulkhead::detail
