#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "bench/harness/allocations.hpp"
#include "bench/harness/instruments.hpp"
#include "bulkhead/bench/body.hpp"

namespace bulkhead::detail {

inline double to_ns(Duration time) { return static_cast<double>(time.chrono().count()); }

/// Totals for one batch of calls.
struct TimedBatch {
  Interval timed{};
  std::size_t intervals = 0;
  std::optional<double> manual_ns{};
  std::vector<CounterTotal> counters{};
  AllocationTotals allocated{};  ///< Zero unless an `AllocationCounting` exists.
  bool kept_a_constant = false;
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

  Instruments& instruments_;
  Interval overhead_;
  TimedBatch batch_;
  AllocationTotals allocated_at_resume_;
};

}  // namespace bulkhead::detail
