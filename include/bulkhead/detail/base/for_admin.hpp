#pragma once

// What the core exports for bulkhead-admin alone.

#include <optional>
#include <string>

namespace bulkhead {
struct Config;
}

namespace bulkhead::detail {

/// Throws `UsageError` for the first bad setting, naming the field, the value and what is allowed.
void validate(const Config& config);

struct CpuLimit {
  double cpus = 0;
  std::string folder;  ///< Of the cgroup that sets it.
};

/// Of this process's cgroup and its parents, as they are now.
std::optional<CpuLimit> tightest_cpu_limit();

}  // namespace bulkhead::detail
