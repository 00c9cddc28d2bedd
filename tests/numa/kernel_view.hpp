#pragma once

// Where threads and pages really are, by the kernel's account.

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <sstream>

#include "tests/numa/support.hpp"

namespace test {

namespace fs = std::filesystem;

inline constexpr const char* needs_nodes = "needs two nodes with memory, as under tools/numa-vm";

inline bool has_nodes() { return one_cpu_per_node().size() >= 2; }

inline bool may_change_cgroups() { return std::getenv("NUMA_VM_CGROUP") != nullptr && has_nodes(); }

inline int running_node() {
  unsigned cpu = 0;
  unsigned node = 0;
  return getcpu(&cpu, &node) == 0 ? static_cast<int>(node) : -1;
}

inline int page_node(const void* address) {
  int node = -1;
  syscall(SYS_get_mempolicy, &node, nullptr, 0L, address, long{MPOL_F_NODE | MPOL_F_ADDR});
  return node;
}

/// The mode of the memory policy at `address`, or of the calling thread's if that is null.
inline int policy_of(const void* address) {
  int mode = -1;
  const long flags = address != nullptr ? MPOL_F_ADDR : 0;
  syscall(SYS_get_mempolicy, &mode, nullptr, 0L, address, flags);
  return mode;
}

inline std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

inline fs::path node_folder(int node) {
  return "/sys/devices/system/node/node" + std::to_string(node);
}

inline bool is_on(int node, int cpu) {
  return fs::exists(node_folder(node) / ("cpu" + std::to_string(cpu)));
}

inline bool has_memory(int node) {
  return first_line(node_folder(node) / "meminfo").find(" 0 kB") == std::string::npos;
}

/// The nodes with workers whose pages the kernel can put beside them.
inline Ids nodes_with_memory(const bh::Runtime& rt) {
  Ids nodes;
  for (const auto& [node, workers] : workers_by_node(rt)) {
    if (has_memory(node)) nodes.push_back(node);
  }
  return nodes;
}

/// The masks of the threads whose names start with `prefix`, sorted.
inline std::vector<Ids> masks_of(std::string_view prefix) {
  std::vector<Ids> masks;
  for (const auto& task : fs::directory_iterator("/proc/self/task")) {
    bh::detail::IdMask mask;
    if (!first_line(task.path() / "comm").starts_with(prefix) ||
        sched_getaffinity(std::stoi(task.path().filename()), mask.bytes(), mask.cpu_set()) != 0) {
      continue;
    }
    Ids& cpus = masks.emplace_back();
    for (std::size_t id = 0; id < mask.bits(); ++id) {
      if (mask.contains(id)) cpus.push_back(static_cast<int>(id));
    }
  }
  std::ranges::sort(masks);
  return masks;
}

/// Calls `function` once on each worker.
template <class F>
void on_each_worker(bh::Runtime& rt, F function) {
  const std::size_t count = rt.cpu().stats().threads;
  std::latch all(static_cast<std::ptrdiff_t>(count));
  rt.run([&] {
    bh::parallel_for(0U, count, [&](std::size_t) {
      all.arrive_and_wait();
      function();
    });
  });
}

/// The pages in mappings that are bound to `node`, by the node that holds them.
inline std::map<int, long> pages_bound_to(int node) {
  std::map<int, long> pages;
  std::ifstream maps("/proc/self/numa_maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" prefer:" + std::to_string(node) + ' ') == std::string::npos) continue;
    std::istringstream fields(line);
    for (std::string field; fields >> field;) {
      if (field[0] != 'N') continue;
      pages[std::stoi(field.substr(1))] += std::stol(field.substr(field.find('=') + 1));
    }
  }
  return pages;
}

/// The stack pointer of the thread with this name, once it sleeps.
inline const void* stack_of(const std::string& name) {
  for (const auto& task : fs::directory_iterator("/proc/self/task")) {
    if (first_line(task.path() / "comm") != name) continue;
    std::string state;
    until([&] { return (state = first_line(task.path() / "syscall")) != "running"; });
    state.erase(state.rfind(' '));  // The line ends with the stack pointer and the program counter.
    return reinterpret_cast<const void*>(std::stoull(state.substr(state.rfind(' ')), nullptr, 16));
  }
  return nullptr;
}

inline void check_array_pages(bh::Runtime& rt) {
  const bh::PartitionedArray<std::array<char, 24>> array(rt.cpu(), 500'001);
  constexpr std::size_t per_page = 4096 / 24 + 1;
  CHECK(array.parts().size() == workers_by_node(rt).size());
  for (const bh::ArrayPart& part : array.parts()) {
    std::set<int> holders;
    for (std::size_t i = part.begin + per_page; i < part.end; i += per_page) {
      holders.insert(page_node(&array[i]));
    }
    REQUIRE(holders.size() == 1);
    if (has_memory(part.node)) CHECK(*holders.begin() == part.node);
  }
}

}  // namespace test
