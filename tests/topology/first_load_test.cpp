// A program of its own, because hwloc loads the topology once in a process.

#include <doctest/doctest.h>
#include <sched.h>

#include "bulkhead/machine.hpp"

namespace {
int pins = 0;
}

// Takes the place of the C library's, for hwloc too.
extern "C" int sched_setaffinity(pid_t, std::size_t, const cpu_set_t*) noexcept {
  ++pins;
  return 0;
}

TEST_CASE("reading the machine never pins the caller") {
  CHECK_FALSE(bulkhead::Machine::detect().cpus.empty());
  CHECK(pins == 0);
}
