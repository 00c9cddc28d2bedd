#pragma once

#include <algorithm>
#include <cstdint>

#include "bulkhead/metrics.hpp"
#include "tools/command/format.hpp"

namespace bulkhead::detail::command {

/// How much a counter has grown. One that is lower has started again, as a ring's do.
inline double growth(std::uint64_t before, std::uint64_t after) {
  return static_cast<double>(after >= before ? after - before : after);
}

inline Timing growth(const Timing& before, const Timing& after) {
  if (after.run.count() < before.run.count()) return after;
  return {after.wait.since(before.wait), after.run.since(before.run)};
}

/// What one pool did between two snapshots.
struct Interval {
  Interval(const Metrics& earlier, const Metrics& later, std::size_t pool)
      : before(earlier.pools.at(pool)),
        after(later.pools.at(pool)),
        length(later.uptime - earlier.uptime),
        timing(growth(before.timing, after.timing)),
        busy(std::max<Seconds>(after.busy - before.busy, {})),
        cpu_time(std::max<Seconds>(after.cpu_time - before.cpu_time, {})) {}

  double count(std::uint64_t Stats::* counter) const {
    return growth(before.stats.*counter, after.stats.*counter);
  }
  double ended() const {
    return count(&Stats::ok) + count(&Stats::failed) + count(&Stats::rejected) +
           count(&Stats::timed_out) + count(&Stats::cancelled);
  }
  double per_second(double amount) const { return ratio(amount, length.count()); }
  double rate(std::uint64_t Stats::* counter) const { return per_second(count(counter)); }

  const PoolMetrics& before;
  const PoolMetrics& after;
  Seconds length;
  Timing timing;
  Seconds busy;
  Seconds cpu_time;
};

}  // namespace bulkhead::detail::command
