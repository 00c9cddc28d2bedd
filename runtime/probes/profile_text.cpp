// A profile as a table and a chart.

#include <algorithm>
#include <cmath>
#include <ostream>
#include <string>

#include "bulkhead/profile.hpp"
#include "runtime/base/number_text.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {
namespace {

using std::chrono::nanoseconds;

constexpr std::size_t most_cores = 256;
constexpr double chart_width = 48;
/// Below this mean length of a strand, the cost of timing it shows in the figures.
constexpr nanoseconds shortest_sound_strand{500};
/// Below this, what the profile saw may be no more than the thread that took it.
constexpr std::chrono::microseconds least_sound_work{200};

std::string cell(const std::string& text, std::size_t width) {
  return std::string(width - std::min(width - 1, text.size()), ' ') + text;
}

std::string time_text(nanoseconds time) {
  return detail::rounded_time(static_cast<double>(time.count()), 3);
}

std::string ratio_text(double ratio) { return detail::with_decimals(ratio, ratio < 100 ? 1 : 0); }

void print_regions(std::ostream& out, const Profile& profile) {
  out << "\n      work      span  parallelism    on critical path  region\n";
  for (const RegionProfile& region : profile.regions) {
    const double share = static_cast<double>(region.on_critical_path.count()) /
                         static_cast<double>(std::max(profile.span, nanoseconds(1)).count());
    out << cell(time_text(region.work), 10) << cell(time_text(region.span), 10)
        << cell(ratio_text(region.parallelism()), 13)
        << cell(time_text(region.on_critical_path), 14)
        << cell(detail::with_decimals(100 * share, 0) + '%', 6) << "  "
        << (region.name.empty() ? "(no region)" : detail::printable(region.name)) << '\n';
  }
}

/// It ends where twice the cores would gain little.
void print_chart(std::ostream& out, const Profile& profile) {
  std::size_t last = 8;
  while (last < most_cores && static_cast<double>(last) < 4 * profile.parallelism()) last *= 2;
  const auto length = [&](double speedup) {
    return static_cast<std::size_t>(
        std::lround(chart_width * speedup / profile.most_speedup(last)));
  };
  out << "\n  cores  speed-up: at least (#), at most (-)\n";
  for (std::size_t cores = 2; cores <= last; cores *= 2) {
    const double least = profile.least_speedup(cores);
    const double most = profile.most_speedup(cores);
    std::string bar(length(least), '#');
    bar.resize(length(most), '-');
    out << cell(std::to_string(cores), 7) << cell(ratio_text(least), 7) << " to"
        << cell(ratio_text(most), 5) << "  " << bar << '\n';
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  if (profile.work.count() <= 0) return out << "No work was done.\n";
  out << "work " << time_text(profile.work) << ", span " << time_text(profile.span)
      << ", parallelism " << ratio_text(profile.parallelism()) << '\n';
  print_regions(out, profile);
  if (profile.work < least_sound_work) return out << "\nThat is too little work to judge by.\n";
  print_chart(out, profile);
  const nanoseconds strand =
      profile.work / static_cast<std::int64_t>(std::max<std::uint64_t>(profile.strands, 1));
  if (strand < shortest_sound_strand) {
    out << "\nThe code ran for only " << detail::rounded_time(strand)
        << " between forks and waits, on average.\nTiming such short pieces overstates the work.\n";
  }
  return out;
}

}  // namespace bulkhead
