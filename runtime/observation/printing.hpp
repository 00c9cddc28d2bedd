#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "bulkhead/context.hpp"

namespace bulkhead::detail {

/// For people: "950 ns", "1.2 ms", "34 s".
std::string rounded(std::chrono::nanoseconds length);

/// Such as ` [trace_id="a1"]`, or nothing for an empty context.
std::string context_label(const std::vector<Context::Entry>& entries);

}  // namespace bulkhead::detail
