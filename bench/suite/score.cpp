#include "bench/suite/score.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <ostream>
#include <sstream>

#include "runtime/base/number_text.hpp"
#include "runtime/base/text.hpp"

namespace suite {
namespace {

using bulkhead::detail::rounded_time;
using bulkhead::detail::with_unit;

std::string three_digits(double value) { return bulkhead::detail::with_digits(value, 3); }

std::string figure(std::optional<double> value, Unit unit) {
  if (!value) return "";
  if (std::isinf(*value)) return "never";
  if (unit == Unit::nanoseconds) return rounded_time(*value, 3);
  if (unit == Unit::bytes) return with_unit(*value, 3, {" B", " kB", " MB", " GB"});
  if (unit == Unit::per_second) return with_unit(*value, 3, {"/s", "k/s", "M/s"});
  return three_digits(*value) + (unit == Unit::cycles ? " cycles" : "%");
}

std::string times(std::optional<double> ratio) {
  return ratio && std::isfinite(*ratio) ? three_digits(*ratio) + 'x' : "";
}

bool has_target(const Score& score) { return score.target.least_ratio || score.target.ceiling; }

std::string target(const Score& score) {
  if (score.target.ceiling) return "< " + figure(score.target.ceiling, score.unit);
  return times(score.target.least_ratio);
}

std::string verdict(const Score& score) {
  if (const std::optional<bool> met = score.met()) return *met ? "yes" : "NO";
  return has_target(score) ? "no peer" : "";
}

}  // namespace

std::optional<bool> Score::met() const {
  if (target.least_ratio && ratio) return *ratio >= *target.least_ratio;
  if (target.ceiling && ours) return *ours < *target.ceiling;
  return std::nullopt;
}

void print_summary(std::ostream& out, const std::vector<Score>& scores) {
  using Line = std::array<std::string, 11>;
  constexpr std::size_t row_column = 0, peer_column = 2, note_column = 10;
  std::vector<Line> lines{{"row", "bulkhead", "against", "theirs", "ratio", "target", "met",
                           "serial", "our peak", "their peak", ""}};
  for (const Score& score : scores) {
    lines.push_back(
        {score.row, figure(score.ours, score.unit), score.peer, figure(score.theirs, score.unit),
         times(score.ratio), target(score), verdict(score), figure(score.serial, score.unit),
         figure(score.our_peak_bytes, Unit::bytes), figure(score.their_peak_bytes, Unit::bytes),
         bulkhead::detail::printable(score.note)});
  }

  std::array<std::size_t, note_column> widths{};
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < note_column; ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  for (const Line& line : lines) {
    std::string text;
    for (std::size_t i = 0; i < note_column; ++i) {
      const std::string padding(widths[i] - line[i].size(), ' ');
      text += (i == row_column || i == peer_column ? line[i] + padding : padding + line[i]) + "  ";
    }
    text += line[note_column];
    out << text.substr(0, text.find_last_not_of(' ') + 1) << '\n';
  }

  const auto met = std::ranges::count(scores, std::optional(true), &Score::met);
  out << '\n'
      << met << " of " << std::ranges::count_if(scores, has_target)
      << " targets met. A ratio above 1 is in Bulkhead's favour.\n";
}

}  // namespace suite
