#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "bench/harness/instruments.hpp"
#include "bulkhead/bench/body.hpp"

namespace bulkhead::detail {

inline double to_ns(Duration time) { return static_cast<double>(time.chrono().count()); }

/// Totals for one batch of calls.
struct TimedBatch {
  Interval timed{};
  std::size_t intervals = 0;
  std::optional<double> manual_ns{};
  std::map<std::string, double, std::less<>> counters{};
};

/// Times batches, and subtracts what reading the instruments costs.
class Stopwatch final : private bench::Call {
 public:
  explicit Stopwatch(Instruments& instruments) : instruments_(instruments) {}

  /// Learns that cost, on the current CPU and at its current speed.
  void calibrate();
  TimedBatch time(const bench::Body& body, std::size_t calls);

 private:
  void on_resume() override;
  void on_pause(std::int64_t ticks) override;
  void set_time(Duration time) override;
  void count(std::string_view name, double amount) override;

  Instruments& instruments_;
  Interval overhead_;
  TimedBatch batch_;
};

}  // namespace bulkhead::detail
