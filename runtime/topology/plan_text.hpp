#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead::detail {

/// "1 worker", "6 workers".
std::string counted(std::size_t count, std::string_view noun);

/// "CPU 3", "CPUs 0-2,8". The ids must be rising.
std::string listed(std::string_view noun, const std::vector<int>& ids);

/// "a CPU quota of 1.5".
std::string quota_text(double cpus);

}  // namespace bulkhead::detail
