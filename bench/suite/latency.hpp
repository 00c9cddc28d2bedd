#pragma once

#include <algorithm>
#include <vector>

#include "bench/suite/suite.hpp"

namespace suite {

/// The latencies of several turns under the same conditions, taken as one set.
class Latencies {
 public:
  void add(const bench::Latency& turn) {
    require(turn.failed == 0, "a request was refused");
    std::vector<double>& all = all_.sorted_ns;
    all.insert(all.end(), turn.sorted_ns.begin(), turn.sorted_ns.end());
    std::ranges::sort(all);
  }

  std::optional<double> percentile(double percent) const {
    if (all_.sorted_ns.empty()) return std::nullopt;
    return all_.percentile_ns(percent);
  }

 private:
  bench::Latency all_;
};

}  // namespace suite
