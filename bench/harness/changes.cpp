#include "bench/harness/changes.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/harness/statistics.hpp"

namespace bulkhead::detail {
namespace {

using bench::TimeChange;
using bench::Verdict;

/// High, because a suite has many figures and any one of them can fail the gate.
constexpr double gate_confidence = 0.99;

double time_ratio(double ns, double baseline_ns) {
  if (std::abs(ns - baseline_ns) <= resolution_ns) return 1;
  return std::max(ns, resolution_ns) / std::max(baseline_ns, resolution_ns);
}

/// Its time then says nothing: a service that refuses more has less to do.
bool loses_requests(const TimeChange& change) { return change.hangs || change.fails; }

// The best estimate decides whether the limit is passed, and the interval whether there is any
// change at all. Asking the whole interval to pass the limit would let noise hide a regression.
Verdict verdict_on(const TimeChange& change, double limit) {
  if (loses_requests(change)) return Verdict::slower;
  const bench::Summary& ratio = change.time;
  if (ratio.median > 1 + limit && ratio.low > 1) return Verdict::slower;
  if (ratio.median < 1 / (1 + limit) && ratio.high < 1) return Verdict::faster;
  return ratio.high <= 1 + limit ? Verdict::same : Verdict::unclear;
}

/// Repetitions of the same number cover the same stretch of time, and so met the same noise.
double paired_ratio(const GatedTime& baseline, const GatedTime& current) {
  if (baseline.repetitions.size() != current.repetitions.size()) {
    return time_ratio(current.ns, baseline.ns);
  }
  std::vector<double> ratios(current.repetitions.size());
  std::ranges::transform(current.repetitions, baseline.repetitions, ratios.begin(), time_ratio);
  return bench::summarize(std::move(ratios)).median;
}

/// This build's first.
std::vector<std::string> names_in(const std::vector<PairedResults>& pairs) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const auto side : {&PairedResults::current, &PairedResults::baseline}) {
    for (const PairedResults& pair : pairs) {
      for (const GatedTime& time : (pair.*side).times) {
        if (seen.insert(time.name).second) names.push_back(time.name);
      }
    }
  }
  return names;
}

std::optional<double> median_if_any(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  return bench::summarize(std::move(values)).median;
}

TimeChange change_of(const std::string& name, const std::vector<PairedResults>& pairs,
                     double limit) {
  std::vector<double> before, now, ratios, more_failed;
  bool hangs_now = false, hung_before = false;
  for (const PairedResults& pair : pairs) {
    const GatedTime *baseline = pair.baseline.find(name), *current = pair.current.find(name);
    if (baseline != nullptr && baseline->failed_share == 1) baseline = nullptr;  // It has no time.
    if (baseline != nullptr) before.push_back(baseline->ns);
    if (current != nullptr) now.push_back(current->ns);
    if (baseline == nullptr || current == nullptr) continue;
    ratios.push_back(paired_ratio(*baseline, *current));
    more_failed.push_back(current->failed_share - baseline->failed_share);
    hangs_now |= current->hung;
    hung_before |= baseline->hung;
  }
  TimeChange change{.name = name, .baseline_ns = median_if_any(before)};
  if (before.empty() || !ratios.empty()) change.wall_ns = median_if_any(now);
  if (ratios.empty()) return change;
  change.time = bench::summarize(std::move(ratios), gate_confidence);
  change.hangs = hangs_now && !hung_before;
  change.fails = bench::summarize(std::move(more_failed)).median > limit;
  change.verdict = verdict_on(change, limit);
  return change;
}

}  // namespace

std::vector<TimeChange> paired_changes(const std::vector<PairedResults>& pairs, double limit) {
  std::vector<TimeChange> changes;
  for (const std::string& name : names_in(pairs)) changes.push_back(change_of(name, pairs, limit));
  return changes;
}

std::vector<TimeChange> unpaired_changes(const SavedResults& baseline, const SavedResults& current,
                                         double limit) {
  std::vector<TimeChange> changes = paired_changes({{baseline, current}}, limit);
  for (TimeChange& change : changes) {
    if (!was_compared(change)) continue;
    // Nothing pairs up, so the interval runs between the far ends of the two medians' intervals.
    const bench::Summary before = bench::summarize(baseline.find(change.name)->repetitions);
    const bench::Summary now = bench::summarize(current.find(change.name)->repetitions);
    change.time = bench::summarize({time_ratio(*change.wall_ns, *change.baseline_ns)});
    change.time.low = std::min(change.time.median, time_ratio(now.low, before.high));
    change.time.high = std::max(change.time.median, time_ratio(now.high, before.low));
    change.time.confidence = before.confidence * now.confidence;
    change.time.min = time_ratio(now.min, before.max);
    change.time.max = time_ratio(now.max, before.min);
    change.verdict = verdict_on(change, limit);
  }
  return changes;
}

bool is_settled(const TimeChange& change, double limit) {
  if (!was_compared(change)) return true;
  const bench::Summary& ratio = change.time;
  return ratio.confidence >= gate_confidence &&
         (loses_requests(change) || ratio.high <= 1 + limit || ratio.low > 1 + limit);
}

}  // namespace bulkhead::detail
