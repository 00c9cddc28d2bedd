#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead::bench {

/// How a time grows with a size N.
enum class Complexity { constant, log_n, n, n_log_n, n_squared, n_cubed };

/// As in "O(N log N)", which is also how it prints.
std::string_view to_string(Complexity complexity) noexcept;
std::ostream& operator<<(std::ostream& out, Complexity complexity);

/// The time of a call is about `coefficient_ns` times the complexity, with logarithms to base 2.
struct Fit {
  Complexity complexity = Complexity::constant;
  double coefficient_ns = 0;
  double cpu_coefficient_ns = 0;  ///< Likewise, for CPU time.
  double rms = 0;                 ///< The root mean square of the points' relative errors.
};

/// The result for one value of a sweep.
struct CurvePoint {
  std::optional<double> value{};  ///< Absent in a sweep over strings.
  double wall_ns = 0, cpu_ns = 0;
  std::string label{};  ///< The value, as in the benchmark's name.
};

/// The results of one contender, label or percentile across a sweep.
struct Curve {
  std::string sweep{};
  std::string label{};  ///< Empty for a measurement without one.
  std::vector<CurvePoint> points{};
  std::optional<Fit> fit{};  ///< If `Suite::fit` asked for it, and two points or more were run.

  /// "sweep/label", or "sweep".
  std::string name() const { return label.empty() ? sweep : sweep + '/' + label; }
};

/// Fits `complexity`, or else the one with the least error. Every point weighs the same, however
/// long it took. Throws `UsageError` unless there are two points or more, all with positive values.
Fit fit_complexity(const std::vector<CurvePoint>& points,
                   std::optional<Complexity> complexity = {});

}  // namespace bulkhead::bench
