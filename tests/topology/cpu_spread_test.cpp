#include "runtime/topology/cpu_spread.hpp"

#include <atomic>
#include <list>

#include "tests/topology/support.hpp"

namespace {

using bh::detail::CpuSpread;

struct FourCores {
  CpuSpread spread{bh::Machine::from_description("core:4 pu:2")};
  std::atomic<bool> changed = false;
  std::list<CpuSpread::Claim> claims;

  int claim(const char* pool) {
    return claims.emplace_back(spread, pool, test::ids(0, 7), changed).cpu();
  }
};

TEST_CASE_FIXTURE(FourCores, "a pool takes every core and then every CPU, whatever others take") {
  std::set<int> cpus, cores;
  for (std::size_t count = 1; count <= 8; ++count) {
    const int cpu = claim("workers");
    cpus.insert(cpu);
    cores.insert(cpu / 2);
    CHECK(cpus.size() == count);
    CHECK(cores.size() == std::min<std::size_t>(count, 4));
    for (int i = 0; i < 3; ++i) claim("others");
  }
}

TEST_CASE_FIXTURE(FourCores, "pools keep apart, and the CPU of an ended thread is taken again") {
  std::set<int> cpus;
  for (const char* pool : {"a", "b", "c", "d", "e", "f", "g", "h"}) cpus.insert(claim(pool));
  CHECK(cpus.size() == 8);
  const int freed = claims.front().cpu();
  claims.pop_front();
  CHECK(claim("i") == freed);
}

TEST_CASE_FIXTURE(FourCores, "the threads that are left when a pool shrinks share no CPU") {
  for (int i = 0; i < 16; ++i) claim("workers");
  const int first = claims.front().cpu();
  claims.remove_if([&](const auto& one) { return one.cpu() / 4 != first / 4; });
  REQUIRE(claims.size() == 8);
  std::set<int> cpus;
  for (const auto& one : claims) cpus.insert(one.cpu());
  CHECK(cpus.size() == 8);
  CHECK(changed);
}

}  // namespace
