// Runs through `on-baseline-cpu`.

#include <cpuid.h>
#include <doctest/doctest.h>

#include "bulkhead/bench.hpp"

TEST_CASE("the harness measures on a CPU without RDTSCP") {
  constexpr unsigned extended_features = 0x8000'0001;
  constexpr unsigned has_rdtscp = 1U << 27;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  REQUIRE(__get_cpuid(extended_features, &eax, &ebx, &ecx, &edx) == 1);
  REQUIRE((edx & has_rdtscp) == 0);

  using namespace std::chrono_literals;
  const auto body = [](bulkhead::bench::Call&) {};
  CHECK_FALSE(bulkhead::bench::measure(body, {.time = 0s, .warm_up = 0s}).samples.empty());
}
