// The real instruments, in what does not depend on timing.

#include <doctest/doctest.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <latch>
#include <memory>
#include <thread>

#include "bench/harness/perf_events.hpp"
#include "bulkhead/bench.hpp"
#include "tests/support/skip.hpp"

using namespace bulkhead::bench;
using namespace std::chrono_literals;
using bulkhead::detail::EventCode;
using bulkhead::detail::PerfEvents;

namespace {

constexpr Options brief{.time = 0s, .warm_up = 0s, .batch = 9};

int allowed_cpus() {
  std::array<cpu_set_t, 8> mask{};
  REQUIRE(sched_getaffinity(0, sizeof mask, mask.data()) == 0);
  return CPU_COUNT_S(sizeof mask, mask.data());
}

}  // namespace

TEST_CASE("the body runs pinned, and the caller's affinity comes back even after a throw") {
  const int before = allowed_cpus();
  if (before == 1) return test::skip("the process has only one CPU");
  Options options = brief;
  options.cpu = sched_getcpu();
  int during = 0;
  CHECK(measure([&] { during = allowed_cpus(); }, options).pinned_cpu == options.cpu);
  CHECK(during == 1);
  CHECK(allowed_cpus() == before);
  CHECK_THROWS_AS(measure([] { throw std::range_error("body"); }, options), std::range_error);
  CHECK(allowed_cpus() == before);
}

TEST_CASE("a CPU outside the caller's mask is refused") {
  CHECK_THROWS_AS(measure([] {}, {.cpu = 1'000'000}), bulkhead::UsageError);
}

TEST_CASE("a pool that the body starts on first use does not inherit a pin") {
  const int before = allowed_cpus();
  if (before == 1) return test::skip("the process has only one CPU");
  std::latch measured(1);
  int in_pool = 0;
  std::thread pool;
  const auto start_pool = [&] {
    if (!pool.joinable()) pool = std::thread([&] { measured.wait(), in_pool = allowed_cpus(); });
  };
  CHECK(!measure(start_pool, brief).pinned_cpu);
  measured.count_down();
  pool.join();
  CHECK(in_pool == before);
}

TEST_CASE("keep takes any value and changes none") {
  enum class Colour { red, green } colour = Colour::green;
  int number = 7;
  double real = 0.5;
  long double wide = 2;
  bool flag = true;
  const float constant = 1;
  volatile int shaky = 3;
  char array[] = "abc";
  std::string text = "text";
  const auto keep_all = [&, owned = std::make_unique<int>()] {
    keep(colour), keep(number), keep(real), keep(wide), keep(flag), keep(constant), keep(shaky);
    keep(array), keep(text), keep(owned), keep(&number), keep(real * 2), keep(nullptr);
    return text + "!";
  };
  CHECK(measure(std::ref(keep_all), brief).samples.size() == 10);
  CHECK((colour == Colour::green && number == 7 && real == 0.5 && flag && text == "text"));
}

TEST_CASE("a group of perf events gives each count its place, and skips a missing event") {
  // Software events go through the same calls as hardware ones, and every machine has them.
  const EventCode missing{PERF_TYPE_SOFTWARE, 9999};
  PerfEvents events({{{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY},
                      missing,
                      {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
                      {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY}}});
  if (!events.available()) return test::skip("perf events " + events.status());
  const auto page = static_cast<std::size_t>(getpagesize());
  void* pages = mmap(nullptr, 8 * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  events.start();
  for (std::size_t i = 0; i < 8; ++i) static_cast<volatile char*>(pages)[i * page] = 1;
  const auto counts = events.stop();
  munmap(pages, 8 * page);
  CHECK(counts[0] == 0);
  CHECK(!counts[1]);
  CHECK(counts[2] > 0);
  CHECK(counts[3] == 0);
}

TEST_CASE("perf events that cannot be opened count nothing and say why") {
  const EventCode missing{PERF_TYPE_SOFTWARE, 9999};
  PerfEvents events({missing, missing, missing, missing});
  events.start();
  CHECK(!events.stop()[0]);
  CHECK((events.status().starts_with("unavailable") || events.status().starts_with("refused")));
}

TEST_CASE("real sleeps count as wall time and not as CPU time") {
  const auto four_sleeps = [] {
    std::array<std::jthread, 4> sleepers;
    for (std::jthread& sleeper : sleepers)
      sleeper = std::jthread([] { std::this_thread::sleep_for(50ms); });
  };
  const Measurement result = measure(four_sleeps, {.time = 0s, .warm_up = 0s, .batch = 1});
  CHECK(result.wall_ns >= 50e6);
  CHECK(result.cpu_ns < result.wall_ns);
}
