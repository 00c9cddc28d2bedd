#pragma once

#include <string>

#include "bulkhead/detail/cancel/context_values.hpp"

namespace bulkhead::detail {

/// The name of the innermost `Region` in a context, which may be null. Null if it has none.
const std::string* region_in(const ContextValues* context) noexcept;

}  // namespace bulkhead::detail
