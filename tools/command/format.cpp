#include "tools/command/format.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cwchar>
#include <utility>

#include "runtime/base/number_text.hpp"

namespace bulkhead::detail::command {
namespace {

std::string three_digits(double number) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), number < 999.5 ? "%.3g" : "%.0f", number);
  return text.data();
}

/// The bytes and the cells of the first character.
std::pair<std::size_t, std::size_t> first_character(std::string_view text) {
  std::mbstate_t state{};
  wchar_t character = 0;
  const std::size_t bytes = std::mbrtowc(&character, text.data(), text.size(), &state);
  if (bytes == 0 || bytes > text.size()) return {1, 1};
  const int cells = wcwidth(character);
  return {bytes, cells < 0 ? 1 : cells};
}

}  // namespace

std::string figure(double number) {
  if (number < 0.005) return "0";
  if (number < 1) return three_digits(std::round(number * 100) / 100);
  if (number < 9999.5) return three_digits(number);
  for (const char prefix : {'k', 'M', 'G'}) {
    number /= 1000;
    if (number < 999.5) return three_digits(number) + prefix;
  }
  return three_digits(number / 1000) + 'T';
}

std::string brief(Seconds time) {
  const double nanoseconds = std::round(time.count() * 1e9);
  if (nanoseconds <= 0) return "0s";
  if (time.count() >= 7200) return three_digits(time.count() / 3600) + 'h';
  if (time.count() >= 600) return three_digits(time.count() / 60) + "min";
  // Without the space and trailing zeros, to fit a narrow column and a shell's word.
  const std::string text = rounded_time(nanoseconds, 3);
  const std::size_t space = text.find(' ');
  std::string number = text.substr(0, space);
  while (number.find('.') != std::string::npos &&
         (number.ends_with('0') || number.ends_with('.'))) {
    number.pop_back();
  }
  return number + text.substr(space + 1);
}

std::string percent(double share) { return std::to_string(std::lround(100 * share)) + '%'; }

std::size_t width_of(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) {
    const auto [bytes, cells] = first_character(text);
    width += cells;
    text.remove_prefix(bytes);
  }
  return width;
}

std::string clipped(std::string_view text, std::size_t width) {
  if (width_of(text) <= width) return std::string(text);
  std::size_t end = 0;
  for (std::size_t used = 0;;) {
    const auto [bytes, cells] = first_character(text.substr(end));
    used += cells;
    if (used >= width) break;
    end += bytes;
  }
  return std::string(text.substr(0, end)) + (width > 0 ? "~" : "");
}

std::string wrapped(std::string_view text, std::size_t indent, std::size_t hanging) {
  constexpr std::size_t width = 80;
  std::string out(indent, ' ');
  std::size_t column = indent;
  for (bool first = true; !text.empty(); first = false) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    if (!first && column + 1 + width_of(word) > width) {
      column = indent + hanging;
      out.append("\n").append(column, ' ');
    } else if (!first) {
      out += ' ';
      ++column;
    }
    out += word;
    column += width_of(word);
  }
  return out + '\n';
}

Lines table(const std::vector<Lines>& rows, std::size_t left) {
  std::vector<std::size_t> widths;
  for (const Lines& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  Lines lines;
  for (const Lines& row : rows) {
    std::string& line = lines.emplace_back();
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (i != 0) line += ' ';
      if (i < left) line += row[i];
      line.append(widths[i] - width_of(row[i]), ' ');
      if (i >= left) line += row[i];
    }
  }
  return lines;
}

}  // namespace bulkhead::detail::command
