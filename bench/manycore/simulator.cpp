#include "bench/manycore/simulator.hpp"

#include <cstring>

#include "bench/manycore/cache.hpp"
#include "bench/manycore/fibres.hpp"
#include "bench/manycore/kernel.hpp"
#include "bench/manycore/prelude.hpp"

namespace manycore {
namespace {

constinit Time window_opened = 0;
constinit std::uint64_t operations_done = 0;

}  // namespace

unsigned long long read_cycle_counter() noexcept {
  constexpr Time cycles_a_nanosecond = 2;
  self().now += cost::cycle_counter;
  return self().now * cycles_a_nanosecond / nanosecond;
}

void pause_core() noexcept { spend(cost::pause, allowed_lead); }

void compute(std::uint64_t nanoseconds) noexcept {
  self().has_worked = true;
  spend(nanoseconds * nanosecond, allowed_lead);
}

void count_operation() noexcept { ++operations_done; }

Time virtual_now() noexcept { return self().now; }

void place_self(int cpu, int node) noexcept {
  self().cpu = cpu;
  self().node = node;
}

void place_thread(const char* pool, int rank, int cpu, int node) noexcept {
  for (Fibre& fibre : all_fibres()) {
    if (std::strncmp(fibre.name, pool, std::strlen(pool)) != 0 || rank-- != 0) continue;
    fibre.cpu = cpu;
    fibre.node = node;
    return;
  }
  give_up("a pool has fewer threads than its plan");
}

void open_window() noexcept {
  window_opened = self().now;
  operations_done = 0;
  for (Fibre& fibre : all_fibres()) fibre.has_worked = false;
  reset_cache_counts();
  kernel_counts() = {};
}

double rate_in_window() noexcept {
  return static_cast<double>(operations_done * 1000 * nanosecond) /
         static_cast<double>(self().now - window_opened);
}

Measurement close_window(Figure figure) noexcept {
  int busy_threads = 0;
  for (const Fibre& fibre : all_fibres()) busy_threads += fibre.has_worked ? 1 : 0;
  return {.figure = figure,
          .window = self().now - window_opened,
          .operations = operations_done,
          .busy_threads = busy_threads,
          .cache = cache_counts(),
          .kernel = kernel_counts()};
}

}  // namespace manycore
