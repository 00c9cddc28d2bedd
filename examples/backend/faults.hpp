#pragma once

#include <array>
#include <atomic>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

#include "settings.hpp"

namespace backend {

enum Lane : unsigned char { file_lane, downstream_lane, blocking_lane };
inline constexpr std::array lane_names{"file", "downstream", "blocking"};

/// Makes what lies behind the lanes misbehave on demand. A real service has no need of this file.
class Faults {
 public:
  enum class Mode : int { ok, slow, hang, fail };
  static inline const std::map<std::string, Mode, std::less<>> modes{
      {"ok", Mode::ok}, {"slow", Mode::slow}, {"hang", Mode::hang}, {"fail", Mode::fail}};

  milliseconds slow_by = 50ms;

  Mode mode(Lane lane) const { return modes_[lane]; }

  void set(Lane lane, Mode mode) {
    modes_[lane] = mode;
    modes_[lane].notify_all();
  }

  /// Holds the calling thread, and heeds no deadline, as a driver that is stuck would.
  void block(Lane lane) const {
    modes_[lane].wait(Mode::hang);
    if (mode(lane) == Mode::slow) std::this_thread::sleep_for(slow_by);
    throw_if_failing(lane);
  }

  bh::Task<> suspend(Lane lane) const {
    while (mode(lane) == Mode::hang) co_await bh::sleep_for(50ms);
    if (mode(lane) == Mode::slow) co_await bh::sleep_for(slow_by);
    throw_if_failing(lane);
  }

 private:
  void throw_if_failing(Lane lane) const {
    if (mode(lane) == Mode::fail) throw std::runtime_error("it was told to fail");
  }

  std::array<std::atomic<Mode>, lane_names.size()> modes_{};
};

}  // namespace backend
