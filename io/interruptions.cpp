#include "io/interruptions.hpp"

#include <pthread.h>

#include <csignal>
#include <ctime>

#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

constexpr timespec interruption_period{.tv_sec = 0, .tv_nsec = 1'000'000};

/// Only a signal that has a handler interrupts a call. One of the program's own is left in place.
void ensure_handler() noexcept {
  struct sigaction action{};
  sigaction(SIGURG, nullptr, &action);
  if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) return;
  action = {};
  action.sa_handler = [](int) {};
  sigaction(SIGURG, &action, nullptr);
}

void mask_interruptions(int how) noexcept {
  sigset_t urgent;
  sigemptyset(&urgent);
  sigaddset(&urgent, SIGURG);
  pthread_sigmask(how, &urgent, nullptr);
}

}  // namespace

// The timer repeats, since its first signal may come before the call has begun.
Interruptions::Interruptions() noexcept {
  ensure_handler();
  mask_interruptions(SIG_UNBLOCK);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGURG;
  event._sigev_un._tid = gettid();  // The C library has no public name for this member.
  if (system_call(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer_) < 0) return;
  const itimerspec times{.it_interval = interruption_period, .it_value = interruption_period};
  system_call(SYS_timer_settime, timer_, 0, &times, 0L);
}

Interruptions::~Interruptions() {
  if (timer_ >= 0) system_call(SYS_timer_delete, timer_);
  mask_interruptions(SIG_BLOCK);
}

}  // namespace bulkhead::detail
