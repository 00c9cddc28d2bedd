#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bulkhead/bench/suite.hpp"

namespace bulkhead::detail {

/// One benchmark of a sweep.
struct SweepStep {
  std::string sweep, benchmark;
  std::optional<double> value;
};

/// Adds a point for each of that benchmark's measurements, and for each latency's p50 and p99.
void extend_curves(std::vector<bench::Curve>& curves, const SweepStep& step,
                   std::span<const bench::Measurement> measurements,
                   std::span<const bench::Latency> latencies);

/// Whether `fit_complexity` takes these.
bool can_fit(const std::vector<bench::CurvePoint>& points);

}  // namespace bulkhead::detail
