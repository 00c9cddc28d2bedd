#include "runtime/base/stopwatch_clock.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "runtime/base/small_file.hpp"

namespace bulkhead::detail {

#if defined(__x86_64__)

namespace {

struct Reading {
  std::uint64_t ticks;
  std::chrono::steady_clock::time_point time;
};

/// The best of a few tries, since the thread may be interrupted between the two clocks.
Reading read_both_clocks() noexcept {
  Reading best{};
  std::uint64_t narrowest = std::numeric_limits<std::uint64_t>::max();
  for (int i = 0; i < 8; ++i) {
    const std::uint64_t before = __builtin_ia32_rdtsc();
    const auto time = std::chrono::steady_clock::now();
    const std::uint64_t width = __builtin_ia32_rdtsc() - before;
    if (width >= narrowest) continue;
    narrowest = width;
    best = {before + width / 2, time};
  }
  return best;
}

}  // namespace

void StopwatchClock::calibrate() noexcept {
  [[maybe_unused]] static const bool done = [] {
    const OwnedFd source =
        open_to_read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    std::array<char, 16> name{};
    if (read_part(source, name) != "tsc\n") return true;
    const Reading first = read_both_clocks();
    Reading last = first;
    while (last.time - first.time < std::chrono::microseconds(100)) last = read_both_clocks();
    const double rate = static_cast<double>((last.time - first.time).count()) /
                        static_cast<double>(last.ticks - first.ticks);
    nanoseconds_per_tick_ = static_cast<std::uint64_t>(std::ldexp(rate, fraction_bits));
    return true;
  }();
}

#else

void StopwatchClock::calibrate() noexcept {}

#endif

}  // namespace bulkhead::detail
