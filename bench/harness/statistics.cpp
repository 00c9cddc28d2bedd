#include "bench/harness/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "bulkhead/bench/measure.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::bench {
namespace {

using detail::resolution_ns;

double median_of_sorted(const std::vector<double>& values) {
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

struct Trim {
  std::size_t from_each_end;
  double confidence;
};

/// Each value lies below the true median as a fair coin lands heads. So dropping k values from
/// each end misses the median with twice the chance of k heads or fewer.
Trim narrowest_interval(std::size_t values, double confidence) {
  const auto n = static_cast<double>(values);
  double log_chance = -n * std::log(2.0);  // Logarithms, because 2^-n underflows.
  double tail = std::exp(log_chance);
  std::size_t k = 0;
  for (; 2 * (k + 1) < values; ++k) {
    log_chance += std::log(static_cast<double>(values - k) / static_cast<double>(k + 1));
    const double wider_tail = tail + std::exp(log_chance);
    if (1 - 2 * wider_tail < confidence) break;
    tail = wider_tail;
  }
  return {k, 1 - 2 * tail};
}

Verdict judge(const Summary& difference, double margin) {
  if (difference.confidence < 0.95) return Verdict::unclear;
  if (difference.high < -margin) return Verdict::faster;
  if (difference.low > margin) return Verdict::slower;
  if (difference.low >= -margin && difference.high <= margin) return Verdict::same;
  return Verdict::unclear;
}

}  // namespace

Summary summarize(std::vector<double> values, double confidence) {
  if (values.empty() || std::ranges::any_of(values, [](double x) { return std::isnan(x); })) {
    throw UsageError("summarize needs at least one value, and no NaN");
  }
  if (!(confidence > 0 && confidence < 1)) {
    throw UsageError("a confidence lies between 0 and 1: write 0.95 for 95%");
  }
  std::ranges::sort(values);
  const Trim trim = narrowest_interval(values.size(), confidence);
  Summary summary{
      .median = median_of_sorted(values),
      .low = values[trim.from_each_end],
      .high = values[values.size() - 1 - trim.from_each_end],
      .confidence = trim.confidence,
      .mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size()),
      .min = values.front(),
      .max = values.back()};
  for (double& value : values)
    value = value == summary.median ? 0 : std::abs(value - summary.median);
  std::ranges::sort(values);
  summary.spread = median_of_sorted(values);
  return summary;
}

// A sign test on the rounds. The order within each round is random, so for equal bodies either is
// as likely to win it, however the machine's noise is distributed or correlated.
Ratio ratio(const Measurement& contender, const Measurement& baseline, double tolerance) {
  if (contender.samples.empty() || contender.samples.size() != baseline.samples.size()) {
    throw UsageError("ratio pairs up rounds: pass two measurements from one call of compare");
  }
  std::vector<double> quotients, differences;
  for (std::size_t round = 0; round < baseline.samples.size(); ++round) {
    const double ours = contender.samples[round].wall_ns, theirs = baseline.samples[round].wall_ns;
    quotients.push_back(std::max(ours, resolution_ns) / std::max(theirs, resolution_ns));
    differences.push_back(ours - theirs);
  }
  const double margin =
      std::max(tolerance * std::min(contender.wall_ns, baseline.wall_ns), resolution_ns);
  return {.name = contender.name,
          .baseline = baseline.name,
          .time = summarize(std::move(quotients)),
          .verdict = judge(summarize(std::move(differences), 0.99), margin)};
}

}  // namespace bulkhead::bench
