#include "runtime/probes/fork_timer.hpp"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "runtime/base/cpu_clock.hpp"
#include "runtime/base/stopwatch_clock.hpp"

namespace bulkhead::detail {
namespace {

constexpr unsigned gaps_per_burst = 64;
/// From the request, in the worker's CPU time, so that a wait for a CPU before it does not count.
constexpr std::chrono::microseconds longest_burst{100};

}  // namespace

void ForkTimer::adopt_thread() noexcept {
  clockid_t clock{};
  if (pthread_getcpuclockid(pthread_self(), &clock) == 0) cpu_clock_.store(clock, relaxed);
}

bool ForkTimer::request() noexcept {
  const clockid_t clock = cpu_clock_.load(relaxed);
  if (clock == CLOCK_REALTIME) return false;
  cpu_at_request_.store(cpu_time_on(clock), relaxed);
  is_requested_.store(true, relaxed);
  return true;
}

void ForkTimer::end_gap(bool is_for_many_items) noexcept {
  const auto now = StopwatchClock::now();
  if (pushes_++ == 0) {
    burst_gaps_ = {};
    is_void_ = false;
    return;
  }
  is_void_ |= is_for_many_items;
  const auto reading_the_clock = StopwatchClock::now() - now;
  burst_gaps_ += std::max(now - gap_began_ - reading_the_clock, {});
  if (pushes_ <= gaps_per_burst) return;

  pushes_ = 0;
  is_requested_.store(false, relaxed);
  const auto took = cpu_time_on(CLOCK_THREAD_CPUTIME_ID) - cpu_at_request_.load(relaxed);
  if (is_void_ || std::max(took, burst_gaps_) > longest_burst) return;
  bursts_.store(bursts_.load(relaxed) + 1, relaxed);
  gaps_.store(gaps_.load(relaxed) + burst_gaps_ / gaps_per_burst, relaxed);
}

bool ForkTimer::begin_gap() noexcept {
  gap_began_ = StopwatchClock::now();
  return pushes_ != 0;
}

}  // namespace bulkhead::detail
