#pragma once

#include <cstdint>
#include <memory>

#include "bulkhead/bench/latency.hpp"

namespace bulkhead::detail {

/// Time for the load generator, in nanoseconds. `now` may be called from any thread.
class LoadClock {
 public:
  virtual ~LoadClock() = default;
  virtual std::int64_t now() noexcept = 0;
  /// Returns as close after `time` as it can.
  virtual void wait_until(std::int64_t time) = 0;
  /// Leaves the CPU to others for a moment.
  virtual void nap() = 0;
};

bench::Latency run_open_loop(const std::shared_ptr<LoadClock>& clock, const bench::Service& service,
                             const bench::Load& load);

}  // namespace bulkhead::detail
