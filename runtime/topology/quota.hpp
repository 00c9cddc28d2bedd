#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bulkhead/detail/base/for_admin.hpp"

namespace bulkhead::detail {

/// Reads the cgroup CPU quota, which hwloc does not.
class QuotaReader {
 public:
  /// Finds the cgroup mounts in `process`/mountinfo, once.
  explicit QuotaReader(const std::filesystem::path& process = "/proc/self");

  /// In CPUs: the tightest limit, v1 or v2, on the process's present cgroup and its parents.
  /// A file that is missing or malformed sets no limit.
  std::optional<double> read() const;
  /// The same, but `otherwise` if a file that may set one cannot be read, as without descriptors.
  std::optional<double> read_or(std::optional<double> otherwise) const;
  std::optional<CpuLimit> tightest() const;

 private:
  struct Mount {
    bool v2 = false;
    std::filesystem::path cgroup;  ///< The one that appears at `folder`.
    std::filesystem::path folder;
  };

  std::optional<CpuLimit> tightest(bool& is_certain) const;

  std::filesystem::path membership_;
  std::vector<Mount> mounts_;
};

}  // namespace bulkhead::detail
