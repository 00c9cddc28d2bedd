#include "bench/manycore/kernel.hpp"

#include <fcntl.h>
#include <liburing.h>
// A liburing that was built with older kernel headers defines this struct too.
#define futex_waitv kernel_futex_waitv
#include <linux/futex.h>
#undef futex_waitv
#include <linux/membarrier.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>

#include "bench/manycore/fibres.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses the names.
extern "C" int __real_io_uring_queue_init_params(unsigned, io_uring*, io_uring_params*);
extern "C" int __real_io_uring_submit_and_get_events(io_uring*);
// NOLINTEND(bugprone-reserved-identifier)

namespace manycore {
namespace {

constexpr std::uint64_t nanoseconds_a_second = 1'000'000'000;

/// What the clocks show at the start, in nanoseconds. Zero would look like a time that is not set.
constexpr std::uint64_t first_reading = 1000 * nanoseconds_a_second;

constinit KernelCounts counted;
constinit Time last_barrier_ends = 0;

/// The ring that each fibre has set up, if any.
constinit io_uring* ring_of[max_fibres] = {};

/// Woken by every call that may complete another thread's IO. The sleepers then look for
/// themselves.
constinit char io_progress = 0;

std::uint64_t nanoseconds_in(const timespec& time) noexcept {
  return time.tv_sec * nanoseconds_a_second + time.tv_nsec;
}

/// Anything more than days away is `never`, since picoseconds overflow within a year.
Time later_by(Time start, std::uint64_t nanoseconds) noexcept {
  return nanoseconds > 1'000'000 * nanoseconds_a_second ? never : start + nanoseconds * nanosecond;
}

long simulate_futex(const std::uint32_t& word, int operation, std::uint32_t value,
                    const timespec* limit) noexcept {
  switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAKE:
      return futex_wake(word, static_cast<int>(value));
    case FUTEX_WAIT:
      return futex_wait(word, value, limit ? later_by(self().now, nanoseconds_in(*limit)) : never);
    case FUTEX_WAIT_BITSET:
      return futex_wait(word, value, limit ? deadline_at(*limit) : never);
    default:
      give_up("a futex operation has no stand-in");
  }
}

/// Barriers run one at a time, and each interrupts every thread that is awake.
long simulate_membarrier(int command) noexcept {
  if (command != MEMBARRIER_CMD_PRIVATE_EXPEDITED) return 0;
  wait_for_turn();
  ++counted.barriers;
  Time length = cost::barrier;
  for (Fibre& other : all_fibres()) {
    if (&other == &self() || other.is_asleep || other.has_ended) continue;
    length += cost::interrupting;
    other.interruptions += cost::interrupted;
  }
  last_barrier_ends = std::max(self().now, last_barrier_ends) + length;
  spend(last_barrier_ends - self().now);
  return 0;
}

int enter_ring(io_uring& ring) noexcept {
  const unsigned entries = io_uring_sq_ready(&ring);
  ++counted.ring_enters;
  counted.ring_entries += entries;
  spend(cost::kernel_entry + entries * cost::kernel_work);
  const int result = __real_io_uring_submit_and_get_events(&ring);
  if (entries != 0) wake(&io_progress);
  return result;
}

int enter_ring_and_wait(io_uring& ring) noexcept {
  const int result = enter_ring(ring);
  while (io_uring_cq_ready(&ring) == 0) {
    sleep_on(&io_progress);
    __real_io_uring_submit_and_get_events(&ring);
  }
  return result;
}

/// For a bare io_uring_enter, which names its ring only by descriptor.
long wait_on_own_ring(int descriptor) noexcept {
  io_uring* ring = ring_of[self().id];
  if (ring == nullptr || ring->ring_fd != descriptor) give_up("a thread entered another's ring");
  return enter_ring_and_wait(*ring);
}

/// On older kernels an IO thread sleeps in a read of its eventfd.
void sleep_while_read_would_block(int descriptor) noexcept {
  pollfd readable{.fd = descriptor, .events = POLLIN, .revents = 0};
  while (poll(&readable, 1, 0) == 0 && (fcntl(descriptor, F_GETFL) & O_NONBLOCK) == 0) {
    sleep_on(&io_progress);
  }
}

long simulate_system_call(long number, const long (&arguments)[6]) noexcept {
  const auto [a, b, c, d, e, f] = arguments;
  if (number == SYS_futex) {
    return simulate_futex(*reinterpret_cast<const std::uint32_t*>(a), static_cast<int>(b),
                          static_cast<std::uint32_t>(c), reinterpret_cast<const timespec*>(d));
  }
  if (number == SYS_membarrier) return simulate_membarrier(static_cast<int>(a));
  if (number == SYS_io_uring_enter) return wait_on_own_ring(static_cast<int>(a));

  spend(cost::kernel_work);
  if (number == SYS_read) sleep_while_read_would_block(static_cast<int>(a));
  const long result = real_system_call(number, a, b, c, d, e, f);
  if (number == SYS_write || number == SYS_sendto || number == SYS_sendmsg ||
      number == SYS_connect) {
    wake(&io_progress);
  }
  return result;
}

}  // namespace

Time deadline_at(const timespec& reading) noexcept {
  const std::uint64_t nanoseconds = nanoseconds_in(reading);
  return nanoseconds < first_reading ? 0 : later_by(0, nanoseconds - first_reading);
}

int futex_wait(const std::uint32_t& word, std::uint32_t expected, Time deadline) noexcept {
  spend(cost::kernel_entry);
  if (word != expected) return -EAGAIN;
  ++counted.sleeps;
  return sleep_on(&word, deadline) ? 0 : -ETIMEDOUT;
}

int futex_wake(const std::uint32_t& word, int most) noexcept {
  spend(cost::kernel_entry);
  ++counted.wakes;
  return wake(&word, most, cost::waking);
}

long real_system_call(long number, long a, long b, long c, long d, long e, long f) noexcept {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

KernelCounts& kernel_counts() noexcept { return counted; }

// These take the place of the C library's functions, throughout the program.
extern "C" {

long syscall(long number, ...) noexcept {
  long arguments[6];
  std::va_list list;
  va_start(list, number);
  for (long& argument : arguments) argument = va_arg(list, long);
  va_end(list);
  const long result = simulate_system_call(number, arguments);
  constexpr long largest_error = 4095;
  if (result >= 0 || result < -largest_error) return result;
  errno = static_cast<int>(-result);
  return -1;
}

int clock_gettime(clockid_t, timespec* reading) noexcept {
  spend(cost::clock, allowed_lead);
  const std::uint64_t nanoseconds = first_reading + self().now / nanosecond;
  reading->tv_sec = static_cast<time_t>(nanoseconds / nanoseconds_a_second);
  reading->tv_nsec = static_cast<long>(nanoseconds % nanoseconds_a_second);
  return 0;
}

int nanosleep(const timespec* length, timespec*) {
  sleep_on(nullptr, later_by(self().now, nanoseconds_in(*length)));
  return 0;
}

int sched_yield() noexcept {
  spend(cost::yield);
  return 0;
}

int sched_getcpu() noexcept { return self().cpu; }

int getcpu(unsigned* cpu, unsigned* node) noexcept {
  if (cpu != nullptr) *cpu = self().cpu;
  if (node != nullptr) *node = self().node;
  return 0;
}

// The library starts its threads differently at another priority, so `nice` must not show.
int getpriority(int, id_t) noexcept { return 0; }

int setpriority(int, id_t, int) noexcept { return 0; }

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses the names.
int __wrap_io_uring_queue_init_params(unsigned entries, io_uring* ring, io_uring_params* params) {
  const int result = __real_io_uring_queue_init_params(entries, ring, params);
  if (result == 0) ring_of[self().id] = ring;
  return result;
}

int __wrap_io_uring_submit(io_uring* ring) { return enter_ring(*ring); }

int __wrap_io_uring_submit_and_get_events(io_uring* ring) { return enter_ring(*ring); }

int __wrap_io_uring_submit_and_wait(io_uring* ring, unsigned) { return enter_ring_and_wait(*ring); }
// NOLINTEND(bugprone-reserved-identifier)

}  // extern "C"
}  // namespace manycore
