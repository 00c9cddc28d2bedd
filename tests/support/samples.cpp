// A case for each way to end. check-samples runs them and looks at what is reported.

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <iterator>

#include "tests/support/seed.hpp"
#include "tests/support/skip.hpp"

TEST_CASE("seeded") { MESSAGE("seed is ", test::seed()); }

TEST_CASE("skips") { return test::skip("nothing to try it on"); }

TEST_CASE("fails and skips") {
  FAIL_CHECK("on purpose");
  return test::skip("too late");
}

TEST_CASE("hangs" * doctest::timeout(0.01)) {
  for (;;) pause();
}

TEST_CASE("forks a child that aborts") {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) std::abort();
  CHECK(waitpid(child, nullptr, 0) == child);
}

TEST_CASE("has one thread") {
  CHECK(std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}) == 1);
}
