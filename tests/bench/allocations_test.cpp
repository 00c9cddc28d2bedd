#include <doctest/doctest.h>

#include <array>
#include <memory>

#include "bulkhead/bench.hpp"
#include "tests/bench/printed.hpp"
#include "tests/support/skip.hpp"

BULKHEAD_BENCH_COUNT_ALLOCATIONS();

using namespace bulkhead::bench;

TEST_CASE("allocations are counted per call, in the timed part, on every thread") {
  const auto counted = [](const Body& body) {
    return measure(body, {.time = {}, .warm_up = {}, .batch = 5});
  };
  const Measurement none = counted([](Call& call) { call.count("a name too long to be inline"); });
#ifdef BULKHEAD_BENCH_SANITIZED
  CHECK(!none.allocations);
  test::skip("a sanitizer has its own operator new");
#else
  CHECK(none.allocations == 0);

  struct alignas(256) Aligned {
    std::array<char, 256> bytes;
  };
  const auto three_blocks = [] {
    const auto one = std::make_unique<std::int64_t>();
    const auto many = std::make_unique<char[]>(100);
    const auto aligned = std::make_unique<Aligned>();
    keep(one), keep(many), keep(aligned);
    auto address = reinterpret_cast<std::uintptr_t>(aligned.get());
    keep(address);
    if (address % 256 != 0) throw std::runtime_error("misaligned");
  };
  for (const Body& body :
       {Body(three_blocks), with_setup(three_blocks, three_blocks), on_threads(3, three_blocks)}) {
    const Measurement result = counted(body);
    CHECK(result.allocations == 3);
    CHECK(result.allocated_bytes == 364);
    CHECK(test::prints(result, "allocated bytes"));
  }

  std::size_t too_many = std::size_t{1} << 62;
  keep(too_many);
  CHECK_THROWS_AS(keep(std::make_unique<char[]>(too_many)), std::bad_alloc);
#endif
}
