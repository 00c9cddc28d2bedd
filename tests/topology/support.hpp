#pragma once

#include <doctest/doctest.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "bulkhead/plan.hpp"
#include "runtime/topology/id_mask.hpp"

namespace bh = bulkhead;

template <>
struct doctest::StringMaker<std::vector<int>> {
  static String convert(const std::vector<int>& ids) {
    std::string text = "{";
    for (const int id : ids) text.append(" ").append(std::to_string(id));
    return text.append(" }").c_str();
  }
};

namespace test {

using Ids = std::vector<int>;

/// `first` to `last`, both included.
inline Ids ids(int first, int last) {
  Ids all(last - first + 1);
  std::iota(all.begin(), all.end(), first);
  return all;
}

inline Ids cpus_of(const bh::PoolPlan& pool) {
  std::set<int> all;
  for (const auto& thread : pool.threads) all.insert(thread.cpus.begin(), thread.cpus.end());
  return {all.begin(), all.end()};
}

inline Ids cpus_of(const bh::Machine& machine) {
  Ids all;
  for (const auto& cpu : machine.cpus) all.push_back(cpu.id);
  return all;
}

/// The calling thread's mask, from the kernel.
inline Ids own_mask() {
  bh::detail::IdMask mask;
  REQUIRE(sched_getaffinity(0, mask.bytes(), mask.cpu_set()) == 0);
  Ids all;
  for (std::size_t id = 0; id < mask.bits(); ++id) {
    if (mask.contains(id)) all.push_back(static_cast<int>(id));
  }
  return all;
}

inline void set_own_mask(const Ids& cpus) {
  bh::detail::IdMask mask(cpus);
  REQUIRE(sched_setaffinity(0, mask.bytes(), mask.cpu_set()) == 0);
}

/// A CPU on each node of this host that has both CPUs and memory.
inline std::vector<bh::Machine::Cpu> one_cpu_per_node() {
  const bh::Machine machine = bh::Machine::detect();
  std::vector<bh::Machine::Cpu> cpus;
  for (const auto& node : machine.nodes) {
    const auto cpu = std::ranges::find(machine.cpus, node.id, &bh::Machine::Cpu::node);
    if (node.has_memory && cpu != machine.cpus.end()) cpus.push_back(*cpu);
  }
  return cpus;
}

class TempFolder {
 public:
  TempFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "bulkhead-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    path = pattern;
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() { std::filesystem::remove_all(path); }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((path / file).parent_path());
    std::ofstream(path / file) << text;
  }

  std::filesystem::path path;
};

}  // namespace test
