#pragma once

#include <array>
#include <cstddef>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

#include "bulkhead/bench/suite.hpp"

namespace bulkhead::detail {

/// How the rows of JSON and CSV are laid out.
struct RowLayout {
  /// If given, there are this many, and also their mean, standard deviation and its coefficient.
  std::optional<std::size_t> repetitions{};
  bool aggregates_only = false;
  std::string time_unit = "ns";
};

/// Goes up when a key of ours in the JSON changes its meaning or goes away.
inline constexpr int json_format_version = 1;

/// The nanoseconds in one of Google Benchmark's time units. Nothing for any other name.
std::optional<double> ns_in_unit(std::string_view unit);

struct NamedPercentile {
  const char* label;
  double percent;
  double bench::Latency::* ns;
};

/// Those that a report shows.
inline constexpr std::array<NamedPercentile, 5> reported_percentiles{
    {{"p50", 50, &bench::Latency::p50_ns},
     {"p90", 90, &bench::Latency::p90_ns},
     {"p99", 99, &bench::Latency::p99_ns},
     {"p999", 99.9, &bench::Latency::p999_ns},
     {"max", 100, &bench::Latency::max_ns}}};

void write_json(std::ostream& out, const bench::Report& report, const RowLayout& layout);
/// Google Benchmark's columns, and then one for each counter or other figure.
void write_csv(std::ostream& out, const bench::Report& report, const RowLayout& layout);

/// With U+FFFD in place of what is not UTF-8.
std::string valid_utf8(std::string_view text);

/// Valid UTF-8, with control characters spelled out.
std::string terminal_text(std::string_view text);

/// Of valid UTF-8.
std::size_t count_characters(std::string_view text);

/// The machine and the compiler, for the top of a table.
std::string headline(const bench::Build& build);

}  // namespace bulkhead::detail
