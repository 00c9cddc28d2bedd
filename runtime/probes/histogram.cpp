#include "bulkhead/histogram.hpp"

#include <algorithm>
#include <numeric>

namespace bulkhead {

using std::chrono::nanoseconds;

std::uint64_t Histogram::count() const noexcept {
  return std::accumulate(buckets.begin(), buckets.end(), std::uint64_t{0});
}

nanoseconds Histogram::mean() const noexcept {
  const std::uint64_t all = count();
  return all == 0 ? nanoseconds()
                  : std::chrono::round<nanoseconds>(total / static_cast<double>(all));
}

nanoseconds Histogram::quantile(double share) const noexcept {
  double rank = std::clamp(share, 0.0, 1.0) * static_cast<double>(count());
  for (std::size_t i = 0; i < bucket_count; ++i) {
    const auto inside = static_cast<double>(buckets[i]);
    if (inside != 0 && rank <= inside) {
      const nanoseconds lower = i == 0 ? nanoseconds() : upper_bound(i - 1);
      return lower + std::chrono::round<nanoseconds>((upper_bound(i) - lower) * (rank / inside));
    }
    rank -= inside;
  }
  return {};
}

Histogram& Histogram::operator+=(const Histogram& other) noexcept {
  for (std::size_t i = 0; i < bucket_count; ++i) buckets[i] += other.buckets[i];
  total += other.total;
  return *this;
}

Histogram Histogram::since(const Histogram& earlier) const noexcept {
  Histogram added;
  for (std::size_t i = 0; i < bucket_count; ++i) {
    // A ring that was replaced has started again.
    if (buckets[i] < earlier.buckets[i]) return *this;
    added.buckets[i] = buckets[i] - earlier.buckets[i];
  }
  added.total = total - earlier.total;
  return added;
}

}  // namespace bulkhead
