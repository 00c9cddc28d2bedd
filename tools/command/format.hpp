#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead::detail::command {

using Seconds = std::chrono::duration<double>;
using Lines = std::vector<std::string>;

/// To three digits: "0.25", "12.5", "480", "12.3k".
std::string figure(double number);
/// "850ns", "1.2ms", "35s", in a form that `set` takes.
std::string brief(Seconds time);
std::string percent(double share);
/// 0 if there is no `whole`.
inline double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

/// In terminal cells, by the locale.
std::size_t width_of(std::string_view text);
/// At most `width` cells; a '~' marks the cut.
std::string clipped(std::string_view text, std::size_t width);
/// Breaks at spaces. The lines after the first are indented like it, and by `hanging` more.
std::string wrapped(std::string_view text, std::size_t indent, std::size_t hanging = 0);

/// Lines up rows of cells: the first `left` columns to the left, and the others to the right.
Lines table(const std::vector<Lines>& rows, std::size_t left);

}  // namespace bulkhead::detail::command
