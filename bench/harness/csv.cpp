#include <algorithm>
#include <iomanip>
#include <ostream>
#include <set>

#include "bench/harness/json_rows.hpp"

namespace bulkhead::detail {
namespace {

void write_csv_text(std::ostream& out, const std::string& text) {
  // A spreadsheet would take such a text for a formula.
  const std::string guard = text.find_first_of("=+-@") == 0 ? "'" : "";
  out << std::quoted(guard + terminal_text(text), '"', '"');
}

/// Google Benchmark puts a fit's figures into the columns of times.
void move_fit_to_time_columns(Json& row) {
  if (row.contains("iterations")) return;
  const bool is_big_o = row.contains("big_o");
  const Json real = row[is_big_o ? "real_coefficient" : "rms"];
  const Json cpu = row[is_big_o ? "cpu_coefficient" : "rms"];
  row.update({{"real_time", real}, {"cpu_time", cpu}, {"time_unit", row.value("big_o", "")}});
}

/// Adds a column for each further figure in the rows, as Google Benchmark does for counters.
void add_figure_columns(std::vector<std::string>& columns, const Json& rows) {
  const std::set<std::string> no_figures{"family_index",    "per_family_instance_index",
                                         "repetitions",     "repetition_index",
                                         "cpu_coefficient", "real_coefficient"};
  for (const Json& row : rows) {
    for (const auto& item : row.items()) {
      if (item.value().is_number() && !no_figures.contains(item.key()) &&
          std::ranges::count(columns, item.key()) == 0) {
        columns.push_back(item.key());
      }
    }
  }
}

}  // namespace

void write_csv(std::ostream& out, const bench::Report& report, const RowLayout& layout) {
  std::vector<std::string> columns{
      "name",           "iterations",       "real_time",        "cpu_time",
      "time_unit",      "bytes_per_second", "items_per_second", "label",
      "error_occurred", "error_message"};
  for (const std::string& column : columns) out << (column == "name" ? "" : ",") << column;
  Json rows = benchmark_rows(report, layout);
  const std::size_t fixed_columns = columns.size();
  add_figure_columns(columns, rows);
  for (std::size_t i = fixed_columns; i < columns.size(); ++i)
    write_csv_text(out << ',', columns[i]);
  out << '\n';

  for (Json& row : rows) move_fit_to_time_columns(row);
  for (const auto& [name, message] : report.failures) {
    rows.push_back({{"name", name}, {"error_occurred", true}, {"error_message", message}});
  }
  for (const auto& [name, reason] : report.skips) {
    rows.push_back({{"name", name}, {"error_occurred", false}, {"error_message", reason}});
  }
  for (const Json& row : rows) {
    for (const std::string& column : columns) {
      if (column != "name") out << ',';
      const Json cell = row.value(column, Json());
      if (cell.is_number() || cell.is_boolean()) {
        out << cell;
      } else if (cell.is_string() && column == "time_unit") {
        out << cell.get<std::string>();
      } else if (cell.is_string()) {
        write_csv_text(out, cell.get<std::string>());
      }
    }
    out << '\n';
  }
}

}  // namespace bulkhead::detail
