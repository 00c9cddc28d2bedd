#include <algorithm>
#include <array>
#include <cmath>
#include <ostream>
#include <set>
#include <utility>

#include "bench/harness/host.hpp"
#include "bench/harness/output.hpp"
#include "runtime/base/number_text.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {

std::string terminal_text(std::string_view text) { return printable(valid_utf8(text)); }

std::size_t count_characters(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

std::string headline(const bench::Build& build) {
  const Host host = describe_host();
  return terminal_text(host.cpu_model + ", " + std::to_string(host.cpus) + " CPUs, Linux " +
                       host.kernel + ", " + build.compiler);
}

}  // namespace bulkhead::detail

namespace bulkhead::bench {
namespace {

using detail::count_characters;
using detail::terminal_text;
using detail::with_decimals;
using Row = std::vector<std::string>;

constexpr int table_digits = 4;

std::string number(double value) { return detail::with_digits(value, table_digits); }
std::string time(double ns) { return detail::rounded_time(ns, table_digits); }
std::string amount(double value) {
  return detail::with_unit(value, table_digits, {"", "k", "M", "G"});
}
std::string amount(std::optional<double> value) { return value ? amount(*value) : ""; }
std::string rate(double per_second) { return per_second > 0 ? amount(per_second) : ""; }

std::string relative(double part, double whole) {
  return with_decimals(whole > 0 ? 100 * part / whole : 0, 1) + '%';
}

/// The first row is the heading. A column with nothing under its heading is left out.
void print_table(std::ostream& out, std::vector<Row> rows) {
  std::vector<std::string> lines(rows.size());
  for (std::size_t column = 0; column < rows[0].size(); ++column) {
    std::size_t width = 0;
    for (Row& row : rows) {
      row[column] = terminal_text(row[column]);
      if (&row != rows.data()) width = std::max(width, count_characters(row[column]));
    }
    if (width == 0) continue;
    width = std::max(width, count_characters(rows[0][column]));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const std::string& cell = rows[i][column];
      const std::string padding(width - count_characters(cell), ' ');
      lines[i] += column == 0 ? cell : padding;
      lines[i] += column == 0 ? padding : cell;
      lines[i] += "  ";
    }
  }
  for (const std::string& line : lines) {
    out << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

template <class Result>
void print_notes(std::ostream& out, const std::vector<Result>& results) {
  for (const Result& result : results) {
    const std::string subject = result.name.empty() ? "" : result.name + ": ";
    for (const std::string& note : result.notes) {
      out << "note: " << terminal_text(subject + note) << '\n';
    }
  }
}

std::string counters(const Measurement& result) {
  std::string text;
  const auto append = [&](const auto& values, const char* unit) {
    for (const auto& [name, value] : values) {
      text += (text.empty() ? "" : " ") + name + '=' + amount(value) + unit;
    }
  };
  append(result.counters, "");
  append(result.rates, "/s");
  return text;
}

void print(std::ostream& out, const std::vector<Measurement>& results) {
  std::vector<Row> rows{{"per call", "threads", "wall", "interval", "spread", "process CPU",
                         "cycles", "ticks", "instructions", "branch misses", "cache misses",
                         "items/s", "bytes/s", "allocations", "allocated bytes", "counters"}};
  std::set<std::string> perf_events;
  for (const Measurement& result : results) {
    const Summary& wall = result.wall_summary;
    const double error = std::max(wall.high - wall.median, wall.median - wall.low);
    rows.push_back({result.name, result.threads > 1 ? std::to_string(result.threads) : "",
                    time(result.wall_ns) + (result.manual_time ? " (manual)" : ""),
                    wall.confidence >= 0.95 ? "±" + relative(error, wall.median) : "?",
                    relative(wall.spread, wall.median), time(result.cpu_ns),
                    amount(result.cycles) + ' ' + std::string(to_string(result.cycle_source)),
                    amount(result.ticks), amount(result.instructions), amount(result.branch_misses),
                    amount(result.cache_misses), rate(result.items_per_second),
                    rate(result.bytes_per_second), amount(result.allocations),
                    amount(result.allocated_bytes), counters(result)});
    perf_events.insert(result.perf_events);
  }
  print_table(out, std::move(rows));
  for (const std::string& status : perf_events) {
    out << "perf events " << terminal_text(status) << '\n';
  }
  print_notes(out, results);
}

std::string interval_of(const Summary& quotient) {
  return number(quotient.low) + " to " + number(quotient.high);
}

std::string outcome_of(Verdict verdict, double quotient) {
  std::string outcome(to_string(verdict));
  if (verdict == Verdict::faster) outcome.insert(0, with_decimals(1 / quotient, 2) + "x ");
  if (verdict == Verdict::slower) outcome.insert(0, with_decimals(quotient, 2) + "x ");
  return outcome;
}

void print(std::ostream& out, const std::vector<Ratio>& ratios) {
  std::vector<Row> rows{{"contender", "baseline", "time ratio", "interval", "verdict"}};
  for (const auto& [name, baseline, quotient, verdict] : ratios) {
    rows.push_back({name, baseline, number(quotient.median),
                    quotient.confidence >= 0.95 ? interval_of(quotient) : "?",
                    outcome_of(verdict, quotient.median)});
  }
  print_table(out, std::move(rows));
}

void print(std::ostream& out, const std::vector<Latency>& results) {
  std::vector<Row> rows{
      {"latency", "offered/s", "completed/s", "p50", "p90", "p99", "p99.9", "max"}};
  for (const Latency& result : results) {
    rows.push_back(
        {result.name, amount(result.offered_per_second), amount(result.completed_per_second)});
    for (const auto& [label, percent, ns] : detail::reported_percentiles) {
      const double bound = std::isinf(result.*ns) ? result.lower_bound_ns(percent) : result.*ns;
      rows.back().push_back((bound < result.*ns ? "≥ " : "") + time(bound));
    }
  }
  print_table(out, std::move(rows));
  print_notes(out, results);
}

void print(std::ostream& out, const std::vector<Failure>& failures) {
  for (const auto& [name, message] : failures) {
    out << "FAILED " << terminal_text(name) << ": " << terminal_text(message) << '\n';
  }
}

void print(std::ostream& out, const std::vector<Skip>& skips) {
  for (const auto& [name, reason] : skips) {
    out << "skipped " << terminal_text(name) << ": " << terminal_text(reason) << '\n';
  }
}

void print(std::ostream& out, const std::vector<Curve>& fitted) {
  std::vector<Row> rows{{"sweep", "complexity", "coefficient", "RMS error"}};
  for (const Curve& curve : fitted) {
    rows.push_back({curve.name(), std::string(to_string(curve.fit->complexity)),
                    time(curve.fit->coefficient_ns), relative(curve.fit->rms, 1)});
  }
  print_table(out, std::move(rows));
}

void print(std::ostream& out, const std::vector<TimeChange>& changes) {
  std::vector<Row> rows{{"change", "baseline", "this build", "time ratio", "interval", "verdict"}};
  for (const auto& [name, before, now, quotient, verdict, hangs, fails] : changes) {
    if (!now) {
      rows.push_back({name, before ? time(*before) : "", "", "", "", "missing"});
    } else if (!before) {
      rows.push_back({name, "", time(*now), "", "", "new"});
    } else {
      rows.push_back({name, time(*before), time(*now), number(quotient.median),
                      interval_of(quotient),
                      hangs   ? "requests hang"
                      : fails ? "requests fail"
                              : outcome_of(verdict, quotient.median)});
    }
  }
  print_table(out, std::move(rows));
}

template <class... Sections>
std::ostream& print_sections(std::ostream& out, const Sections&... sections) {
  const char* gap = "";
  const auto print_section = [&](const auto& section) {
    if (!section.empty()) print(out << std::exchange(gap, "\n"), section);
  };
  (print_section(sections), ...);
  return out;
}

}  // namespace

std::string_view to_string(CycleSource source) noexcept {
  return source == CycleSource::counted ? "counted" : "estimated";
}

std::string_view to_string(Verdict verdict) noexcept {
  constexpr std::array<std::string_view, 4> names{"same", "faster", "slower", "unclear"};
  return names[static_cast<std::size_t>(verdict)];
}

std::ostream& operator<<(std::ostream& out, CycleSource source) { return out << to_string(source); }
std::ostream& operator<<(std::ostream& out, Verdict verdict) { return out << to_string(verdict); }

std::ostream& operator<<(std::ostream& out, const Measurement& measurement) {
  return print_sections(out, std::vector{measurement});
}

std::ostream& operator<<(std::ostream& out, const Comparison& comparison) {
  return print_sections(out, comparison.measurements, comparison.ratios);
}

std::ostream& operator<<(std::ostream& out, const Latency& latency) {
  return print_sections(out, std::vector{latency});
}

std::ostream& operator<<(std::ostream& out, const Report& report) {
  if (!report.build.optimized) out << "warning: these benchmarks were built without optimisation\n";
  std::vector<Curve> fitted = report.curves;
  std::erase_if(fitted, [](const Curve& curve) { return !curve.fit; });
  return print_sections(out, report.measurements, report.ratios, fitted, report.latencies,
                        report.changes, report.skips, report.failures);
}

}  // namespace bulkhead::bench
