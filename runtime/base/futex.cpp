#include "runtime/base/futex.hpp"

// A liburing that was built with older kernel headers defines this struct too, and a unity build
// sees both.
#define futex_waitv kernel_futex_waitv
#include <linux/futex.h>
#undef futex_waitv
#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <ctime>
#include <thread>

namespace bulkhead::detail {
namespace {

std::atomic<bool> heavy_fence_works{false};

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

timespec timespec_of(TimePoint time) noexcept {
  const auto nanoseconds = time.time_since_epoch().count();
  return {.tv_sec = nanoseconds / 1'000'000'000, .tv_nsec = nanoseconds % 1'000'000'000};
}

bool has_thread_sanitizer() noexcept {
#ifdef BULKHEAD_TSAN
  return true;
#else
  return __tsan_acquire != nullptr;
#endif
}

}  // namespace

bool futex_wait_until(NativeSync::Word& word, std::uint32_t value, TimePoint until) noexcept {
  const timespec when = timespec_of(until);
  // ThreadSanitizer puts a signal's handler off until the thread next calls the C library, which it
  // would never do from a wait that is restarted. Only one with a timeout is not.
  const bool is_timed = until != TimePoint::max() || has_thread_sanitizer();
  const long result = syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, value,
                              is_timed ? &when : nullptr, nullptr, FUTEX_BITSET_MATCH_ANY);
  if (result != 0 && errno == EINTR) return TimePoint::clock::now() < until;
  return result == 0 || errno != ETIMEDOUT;
}

void steady_wait(std::condition_variable& condition, std::unique_lock<std::mutex>& locked,
                 TimePoint until) noexcept {
  if (until == TimePoint::max()) return condition.wait(locked);
  const timespec when = timespec_of(until);
  pthread_cond_clockwait(condition.native_handle(), locked.mutex()->native_handle(),
                         CLOCK_MONOTONIC, &when);
}

void NativeSync::wait(Word& word, std::uint32_t value) noexcept {
  futex_wait_until(word, value, TimePoint::max());
}

void NativeSync::wake(Word& word) noexcept {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void NativeSync::wake_one(Word& word) noexcept { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

void NativeSync::back_off(unsigned tries) noexcept {
  constexpr unsigned spins = 128;
  constexpr unsigned yields = 16;
  if (tries < spins) return cpu_relax();
  if (tries < spins + yields) return std::this_thread::yield();
  std::this_thread::sleep_for(
      std::chrono::microseconds(50));  // A yield passes over lower priorities.
}

void enable_heavy_fence() noexcept {
  // Only `heavy_fence` turns it off: another pool's workers may be pushing without a fence.
  if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {
    heavy_fence_works.store(true, relaxed);
  } else if (NativeSync::has_heavy_fence()) {
    NativeSync::heavy_fence();
  }
}

bool NativeSync::has_heavy_fence() noexcept { return heavy_fence_works.load(relaxed); }

void NativeSync::heavy_fence() noexcept {
  fence();
  if (has_heavy_fence() && membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
  // A seccomp filter came after the start. Each worker fences from its next answer on, and until
  // then its stores get time to land.
  heavy_fence_works.store(false, relaxed);
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

#ifdef BULKHEAD_INJECT_YIELDS
void NativeSync::sometimes_yield() noexcept {
  thread_local std::uint64_t dice = 0;
  thread_local TimePoint not_before{};
  dice = dice * 6364136223846793005U + (reinterpret_cast<std::uintptr_t>(&dice) | 1);
  if (dice >> 61 != 0) return;
  const TimePoint before = TimePoint::clock::now();
  if (before < not_before) return;
  std::this_thread::yield();
  // On a busy host a yield costs a whole time slice, so they get half of the thread's time at most.
  const TimePoint after = TimePoint::clock::now();
  not_before = after + (after - before);
}
#endif

void Lock::contend() noexcept {
  for (int spin = 0; spin < 64; ++spin) {
    std::uint32_t seen = state_.load(relaxed);
    if (seen == free && state_.compare_exchange_weak(seen, held, acquire, relaxed)) return;
    cpu_relax();
  }
  while (state_.exchange(contended, acquire) != free) NativeSync::wait(state_, contended);
}

void SpinLock::contend() noexcept {
  unsigned tries = 0;
  while (is_held_.load(relaxed) || !try_lock()) NativeSync::back_off(tries++);
}

}  // namespace bulkhead::detail
