#pragma once

#include <string_view>

#include "bulkhead/plan.hpp"

namespace bulkhead::detail {

/// Places the pool `name` anew under `config`, leaving every other pool where `plan` has it.
Plan replan(const Plan& plan, const Config& config, std::string_view name);

}  // namespace bulkhead::detail
