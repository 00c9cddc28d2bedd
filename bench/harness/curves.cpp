#include "bench/harness/curves.hpp"

#include <algorithm>
#include <cmath>

namespace bulkhead::detail {

void extend_curves(std::vector<bench::Curve>& curves, const SweepStep& step,
                   std::span<const bench::Measurement> measurements,
                   std::span<const bench::Latency> latencies) {
  const auto add_point = [&](const std::string& name, double wall_ns, double cpu_ns) {
    if (!std::isfinite(wall_ns)) return;
    const std::string label = name == step.benchmark ? "" : name.substr(step.benchmark.size() + 1);
    auto curve = std::ranges::find_if(curves, [&](const bench::Curve& each) {
      return each.sweep == step.sweep && each.label == label;
    });
    if (curve == curves.end()) curve = curves.insert(curve, bench::Curve{step.sweep, label});
    curve->points.push_back(
        {step.value, wall_ns, cpu_ns, step.benchmark.substr(step.sweep.size() + 1)});
  };
  for (const bench::Measurement& result : measurements) {
    add_point(result.name, result.wall_ns, result.cpu_ns);
  }
  for (const bench::Latency& result : latencies) {
    add_point(result.name + "/p50", result.p50_ns, 0);
    add_point(result.name + "/p99", result.p99_ns, 0);
  }
}

}  // namespace bulkhead::detail
