#include "bench/harness/instruments.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <ctime>
#include <limits>
#include <system_error>
#include <thread>

#include "bench/harness/turns.hpp"
#include "bulkhead/bench/ticks.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::detail {
namespace {

std::int64_t read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

struct Instant {
  std::uint64_t ticks;
  std::int64_t ns;
};

/// Reads timer and clock together. The tightest of several tries was not interrupted.
Instant simultaneous_reading() {
  Instant best{};
  std::uint64_t narrowest = std::numeric_limits<std::uint64_t>::max();
  for (int attempt = 0; attempt < 16; ++attempt) {
    const std::uint64_t before = fenced_ticks();
    const std::int64_t ns = read_clock(CLOCK_MONOTONIC_RAW);
    const std::uint64_t width = fenced_ticks() - before;
    if (width < narrowest) {
      narrowest = width;
      best = {before + width / 2, ns};
    }
  }
  return best;
}

constexpr std::uint64_t adds_per_lap = 128;

/// Each add takes one core cycle. The loop is assembly so that it is the same at every
/// optimisation level, and adds a register because some cores fold constants while renaming.
double ticks_for_adds(std::uint64_t laps) {
  const std::uint64_t before = fenced_ticks();
  std::uint64_t sum = 0;
  asm volatile(
#ifdef __x86_64__
      "1:\n.rept %c3\nadd %2, %0\n.endr\ndec %1\njnz 1b"
#else
      "1:\n.rept %c3\nadd %0, %0, %2\n.endr\nsubs %1, %1, #1\nb.ne 1b"
#endif
      : "+&r"(sum), "+&r"(laps)
      : "r"(before), "i"(adds_per_lap)
      : "cc");
  return static_cast<double>(fenced_ticks() - before);
}

/// Room for the most CPUs that Linux can be configured with; one cpu_set_t holds 1,024.
using CpuMask = std::array<cpu_set_t, 8>;

class RealInstruments final : public Instruments {
 public:
  ~RealInstruments() override {
    if (callers_mask_) sched_setaffinity(0, sizeof(CpuMask), callers_mask_->data());
  }

  // The finer an instrument, the closer to the body it is read.
  void start() override {
    cpu_ns_at_start_ = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    events_.start();
  }

  Interval stop(std::int64_t ticks) override {
    const EventCounts events = events_.stop();
    const std::int64_t cpu_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns_at_start_;
    return {static_cast<double>(ticks), static_cast<double>(cpu_ns), events};
  }

  double now_ns() override { return static_cast<double>(read_clock(CLOCK_MONOTONIC)); }
  double ticks_per_ns() override { return ticks_per_ns_; }

  // The difference between two lengths cancels the cost of the timer. An interrupt or a busy SMT
  // sibling can only slow a chain, so the quickest of many short tries is the truest.
  double ticks_per_cycle() override {
    const bool coarse_timer = ticks_per_ns_ < 0.5;
    const std::uint64_t laps = coarse_timer ? 256 : 64;
    double brief = std::numeric_limits<double>::max(), lengthy = brief;
    for (int attempt = 0; attempt < 8; ++attempt) {
      brief = std::min(brief, ticks_for_adds(1));
      lengthy = std::min(lengthy, ticks_for_adds(1 + laps));
    }
    return std::max(lengthy - brief, 1.0) / static_cast<double>(laps * adds_per_lap);
  }

  std::string perf_status() override { return events_.status(); }

  Whereabouts whereabouts() override {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return {sched_getcpu(), usage.ru_nivcsw};
  }

  ThreadUsage thread_usage() override {
    const std::int64_t own = read_clock(CLOCK_THREAD_CPUTIME_ID);
    const std::int64_t all = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    // A directory has two links, and one more for each directory in it.
    struct stat tasks{};
    const std::size_t threads = stat("/proc/self/task", &tasks) == 0 ? tasks.st_nlink - 2 : 0;
    return {static_cast<double>(own), static_cast<double>(all - own), threads};
  }

  std::optional<std::string> pin(int cpu) override {
    CpuMask allowed{}, only{};
    if (cpu < 0) return "the current CPU is unknown";
    if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return last_error();
    if (!CPU_ISSET_S(cpu, sizeof allowed, allowed.data())) {
      throw UsageError("CPU " + std::to_string(cpu) +
                       " is outside this thread's affinity mask; choose one inside it, or none");
    }
    CPU_SET_S(cpu, sizeof only, only.data());
    if (sched_setaffinity(0, sizeof only, only.data()) != 0) return last_error();
    callers_mask_ = allowed;
    return std::nullopt;
  }

  int begin_rounds() override { return turns_ ? turns_->meet(sched_getcpu()) : sched_getcpu(); }
  bool offer_turn() override { return turns_ && turns_->offer(); }

 private:
  static std::string last_error() { return std::generic_category().message(errno); }

  const double ticks_per_ns_ = timer_ticks_per_ns();
  PerfEvents events_;
  std::optional<TurnTaker> turns_ = TurnTaker::from_environment();
  std::int64_t cpu_ns_at_start_ = 0;
  std::optional<CpuMask> callers_mask_;
};

}  // namespace

double timer_ticks_per_ns() {
  static const double rate = [] {
    const Instant first = simultaneous_reading();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    const Instant last = simultaneous_reading();
    return static_cast<double>(last.ticks - first.ticks) / static_cast<double>(last.ns - first.ns);
  }();
  return rate;
}

std::unique_ptr<Instruments> real_instruments() { return std::make_unique<RealInstruments>(); }

}  // namespace bulkhead::detail
