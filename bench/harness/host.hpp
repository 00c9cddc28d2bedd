#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bulkhead::detail {

struct HostCache {
  std::string type;
  int level;
  std::int64_t bytes;
  int cpus_sharing;
};

/// What a reader needs in order to judge a result. What Linux does not tell is empty or 0.
struct Host {
  std::string date, name, executable, cpu_model, kernel, architecture, governor;
  long cpus = 0;
  double cpu_mhz = 0;
  std::vector<HostCache> caches;
  std::vector<double> load_average;
};

Host describe_host();

}  // namespace bulkhead::detail
