#include "runtime/scheduler/resumption_waits.hpp"

#include <algorithm>

namespace bulkhead::detail {
namespace {

constexpr auto wait_bounds = [] {
  std::array<std::chrono::nanoseconds, Histogram::bucket_count - 1> bounds{};
  for (std::size_t i = 0; i < bounds.size(); ++i) bounds[i] = Histogram::upper_bound(i);
  return bounds;
}();

}  // namespace

void ResumptionWaits::add(std::chrono::nanoseconds wait) noexcept {
  wait = std::max(wait, {});  // Two CPUs' counters may differ a little.
  latest_.store(wait, relaxed);
  const auto bucket = std::ranges::lower_bound(wait_bounds, wait) - wait_bounds.begin();
  buckets_[static_cast<std::size_t>(bucket)].fetch_add(1, relaxed);
  total_.fetch_add(static_cast<double>(wait.count()), relaxed);
}

void ResumptionWaits::add_to(Histogram& sum) const noexcept {
  for (std::size_t i = 0; i < buckets_.size(); ++i) sum.buckets[i] += buckets_[i].load(relaxed);
  sum.total += decltype(sum.total)(total_.load(relaxed));
}

}  // namespace bulkhead::detail
