#include <algorithm>
#include <array>
#include <cmath>
#include <ostream>

#include "bench/harness/curves.hpp"
#include "bench/harness/statistics.hpp"
#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"

bool bulkhead::detail::can_fit(const std::vector<bench::CurvePoint>& points) {
  const auto has_size = [](const bench::CurvePoint& point) {
    return point.value > 0 && std::isfinite(*point.value);
  };
  return points.size() >= 2 && std::ranges::all_of(points, has_size);
}

namespace bulkhead::bench {
namespace {

double growth(Complexity complexity, double n) {
  const double log_n = std::max(std::log2(n), 1.0);  // A size of 1 still takes time.
  return std::array{1.0, log_n, n, n * log_n, n * n, n * n * n}.at(
      static_cast<std::size_t>(complexity));
}

// Least squares on the logarithms. On the times themselves, the largest size would decide alone.
Fit fit_to(const std::vector<CurvePoint>& points, Complexity complexity) {
  const auto count = static_cast<double>(points.size());
  const auto own_coefficient = [&](const CurvePoint& point, double CurvePoint::* time) {
    return std::max(point.*time, detail::resolution_ns) / growth(complexity, *point.value);
  };
  const auto coefficient = [&](double CurvePoint::* time) {
    double logarithms = 0;
    for (const CurvePoint& point : points) logarithms += std::log(own_coefficient(point, time));
    return std::exp(logarithms / count);
  };
  Fit fit{complexity, coefficient(&CurvePoint::wall_ns), coefficient(&CurvePoint::cpu_ns)};
  for (const CurvePoint& point : points) {
    fit.rms += std::pow(own_coefficient(point, &CurvePoint::wall_ns) / fit.coefficient_ns - 1, 2);
  }
  fit.rms = std::sqrt(fit.rms / count);
  return fit;
}

}  // namespace

Fit fit_complexity(const std::vector<CurvePoint>& points, std::optional<Complexity> complexity) {
  if (!detail::can_fit(points)) {
    throw UsageError("fit_complexity needs two points or more, all with positive values");
  }
  if (complexity) return fit_to(points, *complexity);
  std::vector<Fit> fits;
  for (int each = 0; each <= static_cast<int>(Complexity::n_cubed); ++each) {
    fits.push_back(fit_to(points, static_cast<Complexity>(each)));
  }
  return std::ranges::min(fits, {}, &Fit::rms);
}

std::string_view to_string(Complexity complexity) noexcept {
  return detail::spelling(complexity,
                          {"O(1)", "O(log N)", "O(N)", "O(N log N)", "O(N^2)", "O(N^3)"});
}

std::ostream& operator<<(std::ostream& out, Complexity complexity) {
  return out << to_string(complexity);
}

}  // namespace bulkhead::bench
