#include <algorithm>
#include <array>
#include <chrono>
#include <limits>
#include <span>
#include <thread>

#include "bench/manycore/scenario_list.hpp"
#include "bench/manycore/scenario_tasks.hpp"

namespace manycore::scenario {
namespace {

/// When each piece began, or zero.
constinit std::array<Apart<Time>, max_workers> piece_began{};

/// Outlasts the window, so that each piece needs a worker of its own.
void long_piece(int index) {
  piece_began[index].value = virtual_now();
  count_operation();
  for (int step = 0; step < 1000; ++step) compute(10'000);
}

/// With every worker asleep, the time from `hand_out` until the last of them has begun a piece.
Figure time_to_wake_all(void (*hand_out)()) {
  std::this_thread::sleep_for(2ms);
  open_window();
  const Time began = virtual_now();
  hand_out();
  std::this_thread::sleep_for(5ms);
  Time last = began;
  for (const auto& [time] : std::span(piece_began).first(subject.workers)) {
    if (time == 0) return {std::numeric_limits<double>::infinity(), Figure::Unit::microseconds};
    last = std::max(last, time);
  }
  return {static_cast<double>(last - began) / (1000 * nanosecond), Figure::Unit::microseconds};
}

}  // namespace

Figure wake_posts() {
  return time_to_wake_all([] {
    for (int index = 0; index < subject.workers; ++index) {
      post_job([index] { long_piece(index); });
    }
  });
}

Figure wake_loop() {
  return time_to_wake_all([] {
    post_job([] { bh::parallel_for(0, subject.workers, [](int index) { long_piece(index); }); });
  });
}

}  // namespace manycore::scenario
