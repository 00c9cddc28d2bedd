#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead {

/// The two times that say how far some code can scale. Both are CPU time.
struct WorkAndSpan {
  std::chrono::nanoseconds work{};  ///< All of it: what one core would take.
  std::chrono::nanoseconds span{};  ///< The longest chain of steps that wait for each other.

  /// Work over span: about the most cores that it can keep busy. 1 if there was no work.
  double parallelism() const noexcept;
  /// No scheduler could speed it up more than this on so many cores.
  double most_speedup(std::size_t cores) const noexcept;
  /// What any scheduler reaches that leaves no core idle while work is ready, if steals are free
  /// and memory keeps up. For serial sections between wide loops, this is Amdahl's law.
  double least_speedup(std::size_t cores) const noexcept;
};

/// The time in all `Region`s of one name, less that in regions inside them. Its `span` is what the
/// program's would be if all other code took no time.
struct RegionProfile : WorkAndSpan {
  std::string name;                             ///< Empty for the time outside every region.
  std::chrono::nanoseconds on_critical_path{};  ///< Its part of the program's span.
};

/// From `Runtime::profile` or `stop_profile`.
struct Profile : WorkAndSpan {
  std::vector<RegionProfile> regions;  ///< Those with most of the critical path come first.
  std::uint64_t strands = 0;           ///< The stretches of serial code that were timed.

  /// Throws `UsageError` if no time was spent in a region of that name.
  const RegionProfile& region(std::string_view name) const;
};

/// A table of the regions, and a chart of the speed-up by cores. Users' text is escaped.
std::ostream& operator<<(std::ostream& out, const Profile& profile);

}  // namespace bulkhead
