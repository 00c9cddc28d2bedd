#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "bulkhead/machine.hpp"
#include "bulkhead/plan.hpp"

// Questions that the planner asks about a machine and about sets of its CPUs.

namespace bulkhead::detail {

inline constexpr std::size_t most_threads = 4096;  ///< In one pool.

using Cpu = Machine::Cpu;
using Cpus = std::vector<Cpu>;

inline bool has(const std::vector<int>& ids, int id) {
  return std::ranges::find(ids, id) != ids.end();
}

template <class Predicate>
Cpus those(Cpus cpus, Predicate wanted) {
  std::erase_if(cpus, [&](const Cpu& cpu) { return !wanted(cpu); });
  return cpus;
}

inline Cpus on_node(const Cpus& cpus, int node) {
  return those(cpus, [&](const Cpu& cpu) { return cpu.node == node; });
}

/// The distinct values of one field, rising.
inline std::vector<int> distinct(const Cpus& cpus, int Cpu::* field) {
  std::set<int> values;
  for (const Cpu& cpu : cpus) values.insert(cpu.*field);
  return {values.begin(), values.end()};
}

/// SMT siblings together; cores in order of node, speed and cache group.
inline std::vector<Cpus> by_core(const Cpus& cpus) {
  std::map<std::tuple<int, int, int, int>, Cpus> siblings;
  for (const Cpu& cpu : cpus) {
    siblings[{cpu.node, cpu.slowness, cpu.cache_group, cpu.core}].push_back(cpu);
  }
  std::vector<Cpus> cores;
  cores.reserve(siblings.size());
  for (auto& [key, core] : siblings) cores.push_back(std::move(core));
  return cores;
}

inline ThreadPlan thread_on(const Cpus& cpus) {
  const auto common = [&](int Cpu::* field) {
    const std::vector<int> values = distinct(cpus, field);
    return values.size() == 1 ? values.front() : -1;
  };
  return {distinct(cpus, &Cpu::id), common(&Cpu::node), common(&Cpu::cache_group)};
}

/// Between two nodes, by id. A description that leaves it out has all other nodes equally far.
inline int distance(const Machine& machine, int from, int to) {
  const auto index = [&](int id) -> std::size_t {
    return std::ranges::find(machine.nodes, id, &Machine::Node::id) - machine.nodes.begin();
  };
  const std::size_t row = index(from);
  const std::size_t column = index(to);
  const bool known = row < machine.nodes.size() && column < machine.nodes[row].distances.size();
  return known ? machine.nodes[row].distances[column] : int{from != to};
}

/// The nodes of `cpus`: the caller's first, then by distance from it.
inline std::vector<int> nodes_from_caller(const Machine& machine, const Cpus& cpus) {
  std::vector<int> nodes = distinct(cpus, &Cpu::node);
  const int own = machine.caller_node;
  std::ranges::sort(nodes, {}, [&](int node) {
    return std::tuple(node != own, distance(machine, own, node), node < own, node);
  });
  return nodes;
}

/// `node` if it has memory, else the nearest that has; -1 if there is no such node.
inline int nearest_memory(const Machine& machine, int node) {
  const auto from = std::ranges::find(machine.nodes, node, &Machine::Node::id);
  if (from == machine.nodes.end()) return -1;
  if (from->has_memory) return node;
  const auto nearest = std::ranges::min_element(machine.nodes, {}, [&](const Machine::Node& to) {
    return std::pair(!to.has_memory, distance(machine, node, to.id));
  });
  return nearest->has_memory ? nearest->id : -1;
}

inline std::size_t divide_up(std::size_t amount, std::size_t parts) {
  return (amount + parts - 1) / parts;
}

inline bool quota_binds(const Machine& machine) {
  return machine.cpu_quota && *machine.cpu_quota < static_cast<double>(machine.cpus.size());
}

/// How many threads can be busy at once: the quota, rounded up, or else the number of CPUs.
inline std::size_t parallelism(const Machine& machine) {
  if (!quota_binds(machine)) return machine.cpus.size();
  return static_cast<std::size_t>(std::max(1.0, std::ceil(*machine.cpu_quota)));
}

}  // namespace bulkhead::detail
