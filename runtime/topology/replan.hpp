#pragma once

#include <string>
#include <string_view>

#include "bulkhead/plan.hpp"

namespace bulkhead::detail {

/// This host with its quota as it is now, and if `reads_cpus` its usable CPUs too.
Machine detect_again(const Machine& before, bool reads_cpus);

/// Empty unless the affinity mask, which is easily set unawares, leaves the workers one core of
/// many.
std::string advice_on_mask(const Machine& machine, const Config& config);

/// Places the pool `name` anew under `config`, leaving every other pool where `plan` has it.
Plan replan(const Plan& plan, const Config& config, std::string_view name);

}  // namespace bulkhead::detail
