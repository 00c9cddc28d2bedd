#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "bulkhead/duration.hpp"

namespace bulkhead::detail::admin {

/// "50us", "1.5 s", "never". The units are ns, us, ms, s, min and h.
std::optional<Duration> parse_duration(std::string_view text);

/// "512KiB", "8 MiB".
std::optional<std::size_t> parse_bytes(std::string_view text);

/// The one of `words` that takes the fewest edits to reach from `word`.
std::string_view nearest(std::string_view word, std::span<const std::string_view> words);

}  // namespace bulkhead::detail::admin
