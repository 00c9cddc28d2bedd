#pragma once

#include <string>
#include <vector>

#include "bulkhead/context.hpp"

namespace bulkhead::detail {

/// Such as ` [trace_id="a1"]`, or nothing for an empty context.
std::string context_label(const std::vector<Context::Entry>& entries);

}  // namespace bulkhead::detail
