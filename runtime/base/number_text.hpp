#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include "bulkhead/duration.hpp"

// Numbers and durations as text, whatever the locale. A duration has two forms: `exact_time` for
// settings, which are read back and compared, and `rounded_time` for measurements. All is inline,
// because the harness and the command cannot link to the core's private code.

namespace bulkhead::detail {

inline std::string with_decimals(double value, int decimals) {
  std::array<char, 400> text{};  // The largest double has 309 digits.
  char* const first = text.data();
  return {first,
          std::to_chars(first, first + text.size(), value, std::chars_format::fixed, decimals).ptr};
}

/// With as many decimals as give it `digits` significant digits, but no more than three.
inline std::string with_digits(double value, int digits) {
  const double size = std::abs(value);
  if (size == 0) return "0";
  int whole_digits = 0;
  // Counted as they are after rounding, which may add one.
  const double carry = 1 - 0.5 * std::pow(10.0, -digits);
  for (double power = 1; whole_digits < digits && size >= power * carry; power *= 10)
    ++whole_digits;
  return with_decimals(value, std::min(digits - whole_digits, 3));
}

/// In the first of `units` that makes it less than 1000. Each is 1000 times the one before.
inline std::string with_unit(double value, int digits,
                             std::initializer_list<std::string_view> units) {
  const double rounds_to_1000 = digits > 3 ? 999.95 : 999.5;
  const std::string_view* unit = units.begin();
  for (; std::abs(value) >= rounds_to_1000 && unit + 1 != units.end(); ++unit) value /= 1000;
  // What was rounded up into a unit shows as 1 of it.
  if (unit != units.begin() && std::abs(value) < 1) value = std::copysign(1, value);
  return with_digits(value, digits).append(*unit);
}

/// "950 ns", "1.2 ms", "34 s"; "never" for infinity.
inline std::string rounded_time(double nanoseconds, int digits) {
  if (std::isinf(nanoseconds)) return "never";
  return with_unit(nanoseconds, digits, {" ns", " us", " ms", " s"});
}

/// To two digits, for a log or a dump.
inline std::string rounded_time(std::chrono::nanoseconds length) {
  return rounded_time(static_cast<double>(length.count()), 2);
}

/// "1500us", "60s", "never": as a config file takes it.
inline std::string exact_time(Duration length) {
  if (length == Duration::never()) return "never";
  constexpr std::array units{"ns", "us", "ms", "s"};
  auto count = length.chrono().count();
  std::size_t unit = 0;
  for (; unit + 1 < units.size() && count % 1000 == 0; ++unit) count /= 1000;
  return std::to_string(count) + units[unit];
}

}  // namespace bulkhead::detail
