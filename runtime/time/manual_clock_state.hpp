#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "bulkhead/manual_clock.hpp"

namespace bulkhead {

struct ManualClock::State {
  std::atomic<TimePoint> now{std::chrono::steady_clock::now()};
  std::mutex lock;
  std::vector<detail::Timers*> followers;
};

}  // namespace bulkhead
