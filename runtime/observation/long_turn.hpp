#pragma once

#include <algorithm>
#include <chrono>

#include "bulkhead/duration.hpp"

namespace bulkhead::detail {

/// Judges, from the watchdog's looks at a worker in one turn, whether and since when it is held.
class LongTurn {
 public:
  struct Look {
    TimePoint time;
    std::chrono::nanoseconds cpu_time;
    bool is_asleep = false;
    bool waits_for_lock = false;
  };

  LongTurn(TimePoint time, std::chrono::nanoseconds cpu_time) noexcept
      : since_(time), cpu_time_(cpu_time) {}

  void add(const Look& look) noexcept {
    // A worker that has run since the last look, and waits for a lock again, is taking turns at a
    // busy lock. Only one that stays asleep on it is lost.
    if (look.waits_for_lock && look.cpu_time != cpu_time_) since_ = look.time;
    cpu_time_ = look.cpu_time;
    // The last few looks vote, since one alone may catch a computing job in a page fault.
    asleep_less_awake_ = std::clamp(asleep_less_awake_ + (look.is_asleep ? 1 : -1), -4, 4);
  }

  TimePoint since() const noexcept { return since_; }
  bool is_blocked() const noexcept { return asleep_less_awake_ > 0; }

 private:
  TimePoint since_;
  std::chrono::nanoseconds cpu_time_;
  int asleep_less_awake_ = 0;
};

}  // namespace bulkhead::detail
