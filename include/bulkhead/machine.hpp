#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace bulkhead {

/// The part of a machine that this process may use, as a plain value. Ids are the kernel's. Any
/// thread may make one.
struct Machine {
  /// One hardware thread.
  struct Cpu {
    int id = 0;
    int core = 0;         ///< Equal for SMT siblings.
    int cache_group = 0;  ///< Equal for CPUs that share a last-level cache.
    int node = 0;
    int slowness = 0;  ///< 0 for the fastest kind of core, 1 for the next, and so on.
  };
  /// One NUMA node.
  struct Node {
    int id = 0;
    bool has_memory = true;
    std::vector<int> distances;  ///< To each of `nodes`, in their order.
  };

  std::vector<Cpu> cpus;            ///< Those inside the affinity mask and the cpuset.
  std::vector<Node> nodes;          ///< By rising id; some may have no usable CPU.
  std::optional<double> cpu_quota;  ///< In CPUs: the tightest limit of the cgroup and its parents.
  int caller_node = 0;
  bool is_this_host = false;    ///< If not, threads are planned but neither pinned nor bound.
  int nice = 0;                 ///< The process's own.
  std::size_t host_cpus = 0;    ///< All that the host has. 0: not known.
  std::size_t cpuset_cpus = 0;  ///< Those of the cpuset, when the process first looked.

  /// This host as it is now. The process's mask is its main thread's together with the caller's.
  /// Throws `std::system_error` if hwloc cannot read it.
  static Machine detect();
  /// From an hwloc XML file or a synthetic description such as "pack:2 numa:1 core:8 pu:2".
  /// Throws `UsageError` if it is neither.
  static Machine from_description(const std::string& input);
};

}  // namespace bulkhead
