// The real instruments, in what does not depend on timing.

#include <doctest/doctest.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <barrier>
#include <latch>
#include <memory>
#include <set>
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

TEST_CASE("rdpmc is used only where the kernel's page allows it") {
  using bulkhead::detail::read_counter;
  perf_event_mmap_page page{};
  page.pmc_width = 48, page.offset = 1000, page.time_enabled = 70, page.time_running = 50;
  int reads = 0;
  const auto minus_five = [&](std::uint32_t counter) {
    CHECK(counter == 2);
    // The first read is interrupted, and the kernel moves the offset.
    if (++reads == 1) page.lock += 2, page.offset = 2000;
    return (std::uint64_t{1} << 48) - (reads == 1 ? 900 : 5);
  };
  page.index = 3;
  CHECK(!read_counter(page, minus_five));
  page.cap_user_rdpmc = 1, page.index = 0;
  CHECK(!read_counter(page, minus_five));
  CHECK(reads == 0);

  page.index = 3;
  const auto value = read_counter(page, minus_five);
  REQUIRE(value);
  CHECK(value->count == 1995);
  CHECK(value->idle_ns == 20);
}

TEST_CASE("hardware counters count a loop's instructions through rdpmc") {
  PerfEvents events;
  if (!events.status().ends_with("rdpmc")) return test::skip("perf events " + events.status());
  events.start();
  for (int i = 0; i < 100'000; ++i) keep(i);
  const auto instructions = events.stop()[bulkhead::detail::instructions];
  if (!instructions) return test::skip("the kernel did not count instructions throughout");
  CHECK(*instructions >= 100'000);
  CHECK(*instructions < 1e9);
}

TEST_CASE("threads run each batch together, and make the same calls") {
  constexpr std::size_t threads = 3;
  std::barrier together(threads);
  std::array<int, threads> calls{};
  std::array<std::set<std::thread::id>, threads> ids;
  const Body body = on_threads(threads, [&](std::size_t thread) {
    together.arrive_and_wait();
    ++calls.at(thread);
    ids.at(thread).insert(std::this_thread::get_id());
  });
  const Measurement result = measure(body, {.time = 0s, .warm_up = 0s, .batch = 9, .pin = false});
  CHECK(result.threads == threads);
  CHECK(calls == std::array{90, 90, 90});
  CHECK(ids[0] == std::set{std::this_thread::get_id()});
  CHECK((ids[1].size() == 1 && ids[2].size() == 1 && ids[1] != ids[2]));
}

TEST_CASE("what one of the threads throws reaches the caller") {
  bool throws = true;
  const Body body = on_threads(2, [&](std::size_t thread) {
    if (thread == 1 && throws) throw std::range_error("helper");
  });
  CHECK_THROWS_AS(measure(body, brief), std::range_error);
  throws = false;
  CHECK(!measure(body, brief).pinned_cpu);
  CHECK_THROWS_AS(on_threads(0, [] {}), bulkhead::UsageError);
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
