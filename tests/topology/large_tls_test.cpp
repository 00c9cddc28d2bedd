// A program of its own, with more static TLS than a default stack has room for.

#include <doctest/doctest.h>
#include <pthread.h>

#include <array>
#include <cstdint>

#include "bulkhead/bench/keep.hpp"
#include "bulkhead/runtime.hpp"

namespace {

alignas(64 << 10) thread_local std::array<char, 9'000'000> large;

std::size_t stack_left() {
  bulkhead::bench::keep(large);
  pthread_attr_t attributes;
  REQUIRE(pthread_getattr_np(pthread_self(), &attributes) == 0);
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
         reinterpret_cast<std::uintptr_t>(lowest);
}

TEST_CASE("static TLS takes nothing from the stack that a job is given") {
  for (const std::size_t asked : {64U << 10, 300'001U, 16U << 20}) {
    bulkhead::Runtime rt(
        {.cpu = {{.workers = 1, .stack_size = asked}}, .blocking = {{.stack_size = asked}}});
    CHECK(rt.run(stack_left) >= asked);
    CHECK(rt.blocking().run(stack_left) >= asked);
  }
}

}  // namespace
