#include "tools/admin/quantities.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <numeric>
#include <utility>
#include <vector>

namespace bulkhead::detail::admin {
namespace {

using Units = std::initializer_list<std::pair<std::string_view, long double>>;

std::optional<long double> scaled(std::string_view text, Units units) {
  if (text.empty() || text[0] < '0' || text[0] > '9') return std::nullopt;
  long double number = 0;
  const auto parsed =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (parsed.ec != std::errc()) return std::nullopt;
  std::string_view unit(parsed.ptr, text.data() + text.size());
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  for (const auto& [name, size] : units) {
    if (unit == name) return std::round(number * size);
  }
  return std::nullopt;
}

std::size_t edits(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (std::tolower(letter) == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  if (text == "never") return Duration::never();
  const auto count = scaled(
      text,
      {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}, {"h", 3600e9}});
  if (!count) return std::nullopt;
  return std::chrono::duration<long double, std::nano>(*count);
}

std::optional<std::size_t> parse_bytes(std::string_view text) {
  const auto count = scaled(text, {{"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}});
  if (!count || *count > 0x1p62) return std::nullopt;
  return static_cast<std::size_t>(*count);
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> words) {
  word = word.substr(0, 64);
  // Holding the whole word beats any number of edits: "spin" means "idle_spin", not "smt".
  return *std::ranges::min_element(words, {}, [&](std::string_view candidate) {
    return std::pair(candidate.find(word) == std::string_view::npos, edits(word, candidate));
  });
}

}  // namespace bulkhead::detail::admin
