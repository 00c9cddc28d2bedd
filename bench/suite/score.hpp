#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

namespace suite {

enum class Unit { nanoseconds, cycles, bytes, per_second, percent };

struct Target {
  std::optional<double> least_ratio{};
  std::optional<double> ceiling{};  ///< For our own figure.
};

inline Target at_least(double ratio) { return {.least_ratio = ratio}; }
inline Target under(double figure) { return {.ceiling = figure}; }

/// One line of the summary.
struct Score {
  std::string row{};
  Unit unit = Unit::nanoseconds;
  std::optional<double> ours{};
  std::string peer{};  ///< Another runtime, or Bulkhead under other conditions.
  std::optional<double> theirs{};
  /// Above 1, ours is the better. Left out, it is worked out from the two figures.
  std::optional<double> ratio{};
  Target target{};
  std::optional<double> serial{}, our_peak_bytes{}, their_peak_bytes{};
  std::string note{};

  /// Empty without a target, or without the peer that the target refers to.
  std::optional<bool> met() const;
};

void print_summary(std::ostream& out, const std::vector<Score>& scores);

}  // namespace suite
