#pragma once

#include <string_view>
#include <vector>

#include "bulkhead/settings.hpp"

namespace bulkhead {
class Runtime;
}

namespace bulkhead::detail::admin {

/// Applies all of the settings to a running pool, or throws `UsageError` and applies none. `pool`
/// is its name, as it is or `escaped`.
std::vector<Change> change_pool(Runtime& runtime, std::string_view pool,
                                const std::vector<Setting>& settings);

}  // namespace bulkhead::detail::admin
