#pragma once

#include <string>
#include <string_view>

#include "bulkhead/plan.hpp"

namespace bulkhead::detail {

/// Empty unless the affinity mask, which is easily set unawares, leaves the workers one core of
/// many.
std::string advice_on_mask(const Machine& machine, const Config& config);

/// Places the pool `name` anew under `config`, leaving every other pool where `plan` has it.
Plan replan(const Plan& plan, const Config& config, std::string_view name);

}  // namespace bulkhead::detail
