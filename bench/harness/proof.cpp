// Measures things whose cost is known, and fails if the harness reads them wrongly.
// It depends on the machine's timing, which is why it is not among the tests.

#include <chrono>
#include <cstdint>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "bulkhead/bench.hpp"

namespace {

namespace bench = bulkhead::bench;
using namespace std::chrono_literals;

class Claims {
 public:
  void expect(const std::string& claim, double value, double low, double high) {
    const bool holds = value >= low && value <= high;
    all_hold_ = all_hold_ && holds;
    std::cout << (holds ? "ok      " : "FAILED  ") << std::left << std::setw(56) << claim
              << std::setprecision(4) << std::setw(10) << value << "expected " << low << " to "
              << high << '\n';
  }

  bool all_hold() const { return all_hold_; }

 private:
  bool all_hold_ = true;
};

std::string in_cycles(const std::string& what, const bench::Measurement& result) {
  return what + ", " + std::string(to_string(result.cycle_source)) + " cycles";
}

bench::Body multiplies(int count) {
  return bench::chain(std::uint64_t{3}, [count](std::uint64_t x) {
    for (int i = 0; i < count; ++i) {
      x *= x;
      bench::keep(x);
    }
    return x;
  });
}

void prove_cycles(Claims& claims) {
  const auto multiply =
      bench::measure(bench::chain(std::uint64_t{3}, [](std::uint64_t x) { return x * x; }));
#ifdef __x86_64__
  claims.expect(in_cycles("dependent 64-bit multiply", multiply), multiply.cycles, 2.91, 3.09);
#else
  // AArch64 cores differ in this latency.
  claims.expect(in_cycles("dependent 64-bit multiply", multiply), multiply.cycles, 1.94, 5.15);
#endif
  const auto empty = bench::measure([] {});
  claims.expect(in_cycles("empty body", empty), empty.cycles, 0, 0.5);
  const auto after_setup =
      bench::measure(bench::with_setup([] { return std::string(999, 'x'); }, [](std::string&) {}));
  claims.expect(in_cycles("empty body after a set-up", after_setup), after_setup.cycles, 0, 20);
  const auto long_after_setup = bench::measure(bench::with_setup([] { return std::uint64_t{3}; },
                                                                 [](std::uint64_t x) {
                                                                   for (int i = 0; i < 200; ++i)
                                                                     bench::keep(x *= x);
                                                                 }));
  claims.expect("200 multiplies after a set-up, measured over true",
                long_after_setup.cycles / (200 * multiply.cycles), 0.95, 1.05);
}

void prove_verdicts(Claims& claims) {
  int false_alarms = 0, detections = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const auto result = bench::compare(
        {{"a", multiplies(200)}, {"a again", multiplies(200)}, {"5% more", multiplies(210)}},
        {.time = 30ms, .warm_up = 2ms, .seed = seed});
    false_alarms += result.ratios[0].different();
    detections += result.ratios[1].verdict == bench::Verdict::slower;
  }
  claims.expect("A against itself, called different in 20 runs", false_alarms, 0, 1);
  claims.expect("5% more work, called slower in 20 runs", detections, 19, 20);
}

void spin_for_cpu_time(std::chrono::nanoseconds time) {
  const auto used = [] {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  };
  for (const auto end = used() + time; used() < end;) bench::clobber();
}

template <class F>
void on_four_threads(F work) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) thread = std::jthread(work);
}

void prove_clocks(Claims& claims) {
  const auto sleeps = bench::measure(
      [] { on_four_threads([] { std::this_thread::sleep_for(50ms); }); }, {.items = 4});
  claims.expect("four parallel 50 ms sleeps, wall ms", sleeps.wall_ns / 1e6, 50, 60);
  claims.expect("four parallel 50 ms sleeps, process CPU ms", sleeps.cpu_ns / 1e6, 0, 2);
  claims.expect("four parallel 50 ms sleeps, sleeps a second", sleeps.items_per_second, 66, 80);

  const auto spin = bench::measure([] { spin_for_cpu_time(250us); });
  claims.expect("250 us spin, wall us", spin.wall_ns / 1e3, 247.5, 257.5);
  claims.expect("250 us spin, process CPU us", spin.cpu_ns / 1e3, 247.5, 257.5);
  claims.expect("250 us spin, calls a second", spin.calls_per_second, 3880, 4040);

  const auto spins = bench::measure([] { on_four_threads([] { spin_for_cpu_time(5ms); }); });
  claims.expect("four parallel 5 ms spins, process CPU ms", spins.cpu_ns / 1e6, 19.8, 22);
}

}  // namespace

int main() {
  Claims claims;
  prove_cycles(claims);
  prove_verdicts(claims);
  prove_clocks(claims);
  return claims.all_hold() ? 0 : 1;
}
