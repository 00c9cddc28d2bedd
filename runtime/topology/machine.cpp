#include "bulkhead/machine.hpp"

#include <hwloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>
#include <tuple>

#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"
#include "runtime/topology/id_mask.hpp"
#include "runtime/topology/pages.hpp"
#include "runtime/topology/quota.hpp"
#include "runtime/topology/replan.hpp"

namespace bulkhead {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// The kernel's figures for firmware that reports no distances.
constexpr int local_distance = 10;
constexpr int remote_distance = 20;

Topology new_topology() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) {
    throw std::system_error(errno, std::generic_category(), "hwloc cannot start");
  }
  return {topology, hwloc_topology_destroy};
}

std::vector<hwloc_obj_t> objects(hwloc_topology_t topology, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> all;
  for (hwloc_obj_t at = nullptr; (at = hwloc_get_next_obj_by_type(topology, type, at));) {
    all.push_back(at);
  }
  std::ranges::sort(all, {}, &hwloc_obj::os_index);
  return all;
}

/// Several nodes can cover one CPU, as with HBM or CXL memory. The narrowest owns it, and of
/// equals the first, because the kernel numbers nodes with CPUs before those without.
int owner_of(hwloc_obj_t pu, const std::vector<hwloc_obj_t>& nodes) {
  const auto rank = [&](hwloc_obj_t node) {
    return std::tuple(!hwloc_bitmap_isset(node->cpuset, pu->os_index),
                      hwloc_bitmap_weight(node->cpuset));
  };
  return static_cast<int>((*std::ranges::min_element(nodes, {}, rank))->os_index);
}

/// A core or a cache group goes by the number of its first CPU.
Machine::Cpu read_cpu(hwloc_obj_t pu, const std::vector<hwloc_obj_t>& nodes) {
  const int id = static_cast<int>(pu->os_index);
  Machine::Cpu cpu{.id = id, .core = id, .cache_group = -1, .node = owner_of(pu, nodes)};
  for (hwloc_obj_t above = pu->parent; above != nullptr; above = above->parent) {
    const int first = hwloc_bitmap_first(above->cpuset);
    if (above->type == HWLOC_OBJ_CORE) cpu.core = first;
    const bool stands_in = above->type == HWLOC_OBJ_PACKAGE || above->parent == nullptr;
    if (hwloc_obj_type_is_dcache(above->type) || (stands_in && cpu.cache_group < 0)) {
      cpu.cache_group = first;
    }
  }
  return cpu;
}

std::vector<Machine::Node> read_nodes(hwloc_topology_t topology,
                                      const std::vector<hwloc_obj_t>& nodes) {
  hwloc_distances_s* matrix = nullptr;
  unsigned matrices = 1;
  hwloc_distances_get_by_name(topology, "NUMALatency", &matrices, &matrix, 0);
  // Where no node reports a size, the sizes are unknown, not zero.
  const bool sizes_known = hwloc_get_root_obj(topology)->total_memory > 0;

  std::vector<Machine::Node> result;
  for (hwloc_obj_t from : nodes) {
    Machine::Node& node = result.emplace_back();
    node.id = static_cast<int>(from->os_index);
    node.has_memory = !sizes_known || from->attr->numanode.local_memory > 0;
    for (hwloc_obj_t to : nodes) {
      hwloc_uint64_t there = from == to ? local_distance : remote_distance;
      hwloc_uint64_t back = 0;
      if (matrix != nullptr) hwloc_distances_obj_pair_values(matrix, from, to, &there, &back);
      node.distances.push_back(static_cast<int>(there));
    }
  }
  if (matrix != nullptr) hwloc_distances_release(topology, matrix);
  return result;
}

/// hwloc lists the kinds of core from the slowest up, if it can rank them.
int slowness_of(hwloc_topology_t topology, hwloc_obj_t pu) {
  const int kind = hwloc_cpukinds_get_by_cpuset(topology, pu->cpuset, 0);
  int rank = -1;
  if (kind >= 0) {
#if HWLOC_API_VERSION >= 0x30000
    hwloc_cpukinds_get_info(topology, kind, nullptr, &rank, nullptr, 0);
#else
    hwloc_cpukinds_get_info(topology, kind, nullptr, &rank, nullptr, nullptr, 0);
#endif
  }
  return rank < 0 ? 0 : hwloc_cpukinds_get_nr(topology, 0) - 1 - rank;
}

Machine read_machine(hwloc_topology_t topology) {
  const std::vector<hwloc_obj_t> nodes = objects(topology, HWLOC_OBJ_NUMANODE);
  Machine machine;
  machine.nodes = read_nodes(topology, nodes);
  for (hwloc_obj_t pu : objects(topology, HWLOC_OBJ_PU)) {
    machine.cpus.push_back(read_cpu(pu, nodes));
    machine.cpus.back().slowness = slowness_of(topology, pu);
  }
  machine.host_cpus = machine.cpus.size();
  machine.cpuset_cpus =
      static_cast<std::size_t>(hwloc_bitmap_weight(hwloc_topology_get_allowed_cpuset(topology)));
  machine.caller_node = machine.cpus.front().node;
  return machine;
}

/// What does not change while the process runs. Loading it takes milliseconds.
struct Host {
  Machine whole;
  detail::QuotaReader quota;

  Host() {
    const Topology topology = new_topology();
    // The cpuset may widen later, so keep what it forbids today.
    hwloc_topology_set_flags(topology.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    // This component, where it exists, pins the caller to each CPU in turn to run CPUID there.
    hwloc_topology_set_components(topology.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_topology_load(topology.get()) != 0) {
      throw std::system_error(errno, std::generic_category(), "hwloc cannot read this machine");
    }
    whole = read_machine(topology.get());
    whole.is_this_host = hwloc_topology_is_thissystem(topology.get()) != 0;
  }
};

/// The kernel keeps every thread's mask inside the cpuset, so this respects both.
void keep_allowed_cpus(Machine& machine) {
  const detail::IdMask allowed = detail::process_cpus(gettid());
  const auto forbidden = [&](const Machine::Cpu& cpu) { return !allowed.contains(cpu.id); };
  if (std::ranges::all_of(machine.cpus, forbidden)) {
    machine.is_this_host = false;  // The mask is unknown, and a pin might escape it.
  } else {
    std::erase_if(machine.cpus, forbidden);
  }
}

const Host& host() {
  static const Host& loaded = *new Host;  // Never destroyed: static destructors may make runtimes.
  return loaded;
}

}  // namespace

Machine detail::detect_again(const Machine& before, bool reads_cpus) {
  Machine machine = reads_cpus ? Machine::detect() : before;
  machine.cpu_quota = host().quota.read_or(before.cpu_quota);
  machine.caller_node = before.caller_node;
  return machine;
}

Machine Machine::detect() {
  Machine machine = host().whole;
  machine.nice = getpriority(PRIO_PROCESS, getpid());
  if (!machine.is_this_host) return machine;  // HWLOC_SYNTHETIC or HWLOC_XMLFILE is set.

  keep_allowed_cpus(machine);
  machine.cpu_quota = host().quota.read();
  const auto here = std::ranges::find(machine.cpus, sched_getcpu(), &Cpu::id);
  machine.caller_node = (here == machine.cpus.end() ? machine.cpus.front() : *here).node;
  if (machine.nodes.size() > 1) {
    if (const auto allowed = detail::allowed_memory_nodes()) {
      for (Node& node : machine.nodes) node.has_memory = allowed->contains(node.id);
    }
  }
  return machine;
}

Machine Machine::from_description(const std::string& input) {
  const Topology topology = new_topology();
  const bool is_file = access(input.c_str(), F_OK) == 0;
  const auto set_source = is_file ? hwloc_topology_set_xml : hwloc_topology_set_synthetic;
  if (set_source(topology.get(), input.c_str()) != 0 || hwloc_topology_load(topology.get()) != 0) {
    throw UsageError(detail::in_quotes(input) +
                     " describes no machine: give a file from `lstopo --of xml`, or a synthetic "
                     "description such as \"pack:2 numa:1 core:8 pu:2\"");
  }
  return read_machine(topology.get());
}

}  // namespace bulkhead
