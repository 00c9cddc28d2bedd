#pragma once

#include <cstddef>
#include <memory>

#include "bulkhead/duration.hpp"

namespace bulkhead {

namespace detail {
class Timers;
}

/// A clock for tests, given as `Config::clock`. Deadlines, sleeps and delays follow it; `wait_for`,
/// `keep_alive` and the grace of a shutdown stay on real time. Any thread may call its members.
class ManualClock {
 public:
  ManualClock();
  ManualClock(const ManualClock&) = delete;
  ManualClock& operator=(const ManualClock&) = delete;
  ~ManualClock();

  /// Changes only through `advance`.
  TimePoint now() const noexcept;

  /// Moves the time on, and returns once every timer that fell due has fired. The work that they
  /// wake may still be running.
  void advance(Duration step);

  /// The deadlines, sleeps and delays that wait for this clock.
  std::size_t pending_timers() const;

  /// Blocks until at least `count` timers are pending: the way to know that a sleep has begun.
  void wait_for_timers(std::size_t count) const;

 private:
  friend class detail::Timers;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bulkhead
