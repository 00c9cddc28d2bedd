#include "bulkhead/profile.hpp"

#include <algorithm>

#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {

double WorkAndSpan::parallelism() const noexcept {
  if (span.count() <= 0) return 1;
  return std::max(static_cast<double>(work.count()) / static_cast<double>(span.count()), 1.0);
}

double WorkAndSpan::most_speedup(std::size_t cores) const noexcept {
  return std::min(static_cast<double>(cores), parallelism());
}

// The time on N cores is at most span + (work - span) / N.
double WorkAndSpan::least_speedup(std::size_t cores) const noexcept {
  const auto count = static_cast<double>(cores);
  return cores == 0 ? 0 : count * parallelism() / (count + parallelism() - 1);
}

const RegionProfile& Profile::region(std::string_view name) const {
  const auto found = std::ranges::find(regions, name, &RegionProfile::name);
  if (found == regions.end()) {
    throw UsageError("the profile has no time in a region named " + detail::in_quotes(name));
  }
  return *found;
}

}  // namespace bulkhead
