// A user's microbenchmark, which links the harness and not the runtime.

#include <bulkhead/bench.hpp>
#include <chrono>
#include <cstdlib>
#include <iostream>

namespace bench = bulkhead::bench;
using namespace std::chrono_literals;

int main() {
  const auto square = bench::chain(3U, [](unsigned x) { return x * x + 1; });
  const bench::Measurement measurement = bench::measure(square, {.time = 1ms, .warm_up = 1ms});
  std::cout << measurement;
  return measurement.samples.empty() ? EXIT_FAILURE : EXIT_SUCCESS;
}
