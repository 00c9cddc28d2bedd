#pragma once

#include <string>
#include <string_view>

#include "bulkhead/bench/suite.hpp"

namespace bulkhead::detail {

/// With U+FFFD in place of what is not UTF-8.
std::string valid_utf8(std::string_view text);

/// Valid UTF-8, with control characters spelled out.
std::string terminal_text(std::string_view text);

/// The machine and the compiler, for the top of a table.
std::string headline(const bench::Build& build);

}  // namespace bulkhead::detail
