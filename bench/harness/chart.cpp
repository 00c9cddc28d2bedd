#include <algorithm>
#include <array>
#include <cmath>
#include <ostream>

#include "bench/harness/output.hpp"
#include "bench/harness/statistics.hpp"
#include "bulkhead/errors.hpp"
#include "runtime/base/number_text.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::bench {
namespace {

// In pixels, within a panel.
constexpr double plot_left = 80, plot_right = 600, plot_top = 44, plot_bottom = 300;
constexpr double panel_height = 350, legend_left = 620, legend_line = 18, glyph_width = 7.5;

/// Okabe and Ito's, which colour-blind readers can tell apart.
constexpr std::array curve_colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                   "#e69f00", "#56b4e9", "#000000"};

std::string px(double value) { return detail::with_decimals(value, 1); }

std::string xml_text(std::string_view text) {
  const std::string safe = detail::terminal_text(text);
  std::string escaped;
  for (std::string_view rest = safe; !rest.empty();) {
    const std::string_view character = rest.substr(0, detail::utf8_length(rest));
    rest.remove_prefix(character.size());
    const bool forbidden = character == "\xef\xbf\xbe" || character == "\xef\xbf\xbf";
    escaped += character == "&"   ? "&amp;"
               : character == "<" ? "&lt;"
               : character == ">" ? "&gt;"
               : forbidden        ? "\xef\xbf\xbd"
                                  : character;
  }
  return escaped;
}

double text_width(std::string_view text) {
  return glyph_width * static_cast<double>(detail::count_characters(detail::terminal_text(text)));
}

std::string legend_of(const Curve& curve) {
  if (!curve.fit) return curve.label;
  return curve.label + (curve.label.empty() ? "" : ", ") +
         std::string(to_string(curve.fit->complexity));
}

/// Maps values to pixels: logarithmically if they span a wide range.
struct ChartAxis {
  double low, high;
  bool logarithmic = low > 0 && high >= 10 * low;

  double place(double value, double from, double to) const {
    if (high == low) return (from + to) / 2;
    const double part =
        logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
    return from + part * (to - from);
  }
};

/// Round times that enclose `range`.
std::vector<double> time_ticks(const ChartAxis& range) {
  const auto power_below = [](double x) { return std::pow(10.0, std::floor(std::log10(x))); };
  if (range.logarithmic) {
    std::vector ticks{power_below(range.low)};
    while (ticks.back() < range.high) ticks.push_back(ticks.back() * 10);
    return ticks;
  }
  const double power = power_below(range.high);
  const double step = power / (range.high < 2 * power ? 5 : range.high < 5 * power ? 2 : 1);
  std::vector ticks{0.0};
  while (ticks.back() < range.high) ticks.push_back(ticks.back() + step);
  return ticks;
}

/// The curves of one sweep.
class ChartPanel {
 public:
  explicit ChartPanel(std::string sweep) : sweep_(std::move(sweep)) {}

  const std::string& sweep() const { return sweep_; }
  double height() const {
    return std::max(panel_height, plot_top + legend_line * static_cast<double>(curves_.size() + 1));
  }

  void add(const Curve& curve) {
    curves_.push_back(&curve);
    for (const CurvePoint& point : curve.points) {
      if (std::ranges::count(columns_, point.label, &Column::label) == 0) {
        columns_.push_back({point.label, point.value.value_or(NAN)});
      }
    }
  }

  void draw(std::ostream& out) {
    place_columns();
    draw_text(out, plot_left, 24, sweep_, R"(font-size="15" font-weight="bold")");
    const ChartAxis times = draw_time_axis(out);
    draw_columns(out);
    for (std::size_t i = 0; i < curves_.size(); ++i) draw_curve(out, i, times);
  }

 private:
  /// One value of the sweep. `x` is that value until it is placed, and then a pixel.
  struct Column {
    std::string label;
    double x;
  };

  static double drawn_ns(const CurvePoint& point) {
    return std::max(point.wall_ns, detail::resolution_ns);
  }

  static void draw_text(std::ostream& out, double x, double y, std::string_view text,
                        std::string_view attributes) {
    out << "<text x=\"" << px(x) << "\" y=\"" << px(y) << "\" " << attributes << '>'
        << xml_text(text) << "</text>\n";
  }

  void place_columns() {
    if (!std::ranges::all_of(columns_, [](const Column& each) { return std::isfinite(each.x); })) {
      for (double index = 0; Column & column : columns_) column.x = index++;
    }
    std::ranges::sort(columns_, {}, &Column::x);
    const ChartAxis values{columns_.front().x, columns_.back().x};
    for (Column& column : columns_) {
      column.x = values.place(column.x, plot_left + 20, plot_right - 20);
    }
  }

  ChartAxis draw_time_axis(std::ostream& out) const {
    std::vector<double> times;
    for (const Curve* curve : curves_) {
      for (const CurvePoint& point : curve->points) times.push_back(drawn_ns(point));
    }
    const ChartAxis range{std::ranges::min(times), std::ranges::max(times)};
    const std::vector<double> ticks = time_ticks(range);
    const ChartAxis axis{ticks.front(), ticks.back(), range.logarithmic};
    for (const double ns : ticks) {
      const double y = axis.place(ns, plot_bottom, plot_top);
      out << "<path d=\"M" << px(plot_left) << ' ' << px(y) << 'H' << px(plot_right)
          << "\" stroke=\"#ddd\"/>\n";
      draw_text(out, plot_left - 8, y + 4, detail::rounded_time(ns, 2), R"(text-anchor="end")");
    }
    draw_text(out, plot_right, 24, axis.logarithmic ? "wall time, log scale" : "wall time",
              R"(text-anchor="end" fill="#555")");
    return axis;
  }

  void draw_columns(std::ostream& out) const {
    double free_from = -HUGE_VAL;
    for (const auto& [label, x] : columns_) {
      const double half = text_width(label) / 2 + 3;
      if (x - half < free_from) continue;
      free_from = x + half;
      draw_text(out, x, plot_bottom + 20, label, R"(text-anchor="middle")");
    }
  }

  void draw_curve(std::ostream& out, std::size_t index, const ChartAxis& times) const {
    const Curve& curve = *curves_[index];
    const std::string colour = curve_colours[index % curve_colours.size()];
    const std::string dashes = index < curve_colours.size() ? "none" : "6 3";
    out << "<g fill=\"" << colour << "\">\n";
    std::string line;
    for (const auto& [label, x] : columns_) {
      const auto point = std::ranges::find(curve.points, label, &CurvePoint::label);
      if (point == curve.points.end()) continue;
      const std::string y = px(times.place(drawn_ns(*point), plot_bottom, plot_top));
      line += px(x) + ',' + y + ' ';
      out << "<circle r=\"3.5\" cx=\"" << px(x) << "\" cy=\"" << y << "\"><title>"
          << xml_text(curve.name() + " at " + label + ": " +
                      detail::rounded_time(point->wall_ns, 4))
          << "</title></circle>\n";
    }
    out << "<polyline points=\"" << line << R"(" fill="none" stroke-width="2" stroke=")" << colour
        << "\" stroke-dasharray=\"" << dashes << "\"/>\n";
    draw_text(out, legend_left, plot_top + 4 + legend_line * static_cast<double>(index),
              legend_of(curve), R"(font-weight="bold")");
    out << "</g>\n";
  }

  std::string sweep_;
  std::vector<const Curve*> curves_;
  std::vector<Column> columns_;
};

}  // namespace

void write_chart(std::ostream& out, const Report& report) {
  std::vector<ChartPanel> panels;
  double width = 0, height = 0;
  for (const Curve& curve : report.curves) {
    if (curve.points.empty()) continue;
    auto panel = std::ranges::find(panels, curve.sweep, &ChartPanel::sweep);
    if (panel == panels.end()) panel = panels.emplace(panel, curve.sweep);
    panel->add(curve);
    width = std::max(width, legend_left + text_width(legend_of(curve)) + 20);
  }
  if (panels.empty()) throw UsageError("there is nothing to chart: no sweep gave a result");
  for (const ChartPanel& panel : panels) height += panel.height();

  out << R"(<svg xmlns="http://www.w3.org/2000/svg" font-family="sans-serif" font-size="12")"
      << " width=\"" << px(width) << "\" height=\"" << px(height) << "\" viewBox=\"0 0 "
      << px(width) << ' ' << px(height) << "\">\n"
      << "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n";
  double top = 0;
  for (ChartPanel& panel : panels) {
    out << "<g transform=\"translate(0 " << px(top) << ")\">\n";
    panel.draw(out);
    out << "</g>\n";
    top += panel.height();
  }
  out << "</svg>\n";
}

}  // namespace bulkhead::bench
