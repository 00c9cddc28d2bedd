#include "runtime/observation/stray_threads.hpp"

#include <filesystem>
#include <utility>

#include "runtime/base/small_file.hpp"
#include "runtime/threads/library_threads.hpp"
#include "runtime/topology/id_mask.hpp"

namespace bulkhead::detail {
namespace {

/// The pool of each CPU to which a worker is pinned. None if there is no other CPU to go to.
std::map<int, std::string> workers_cpus(const Plan& plan) {
  std::map<int, std::string> pools;
  if (!plan.machine.is_this_host || plan.machine.cpus.size() == 1) return pools;
  for (const PoolPlan& pool : plan.pools) {
    for (const ThreadPlan& thread : pool.threads) {
      if (pool.kind == PoolKind::cpu && thread.cpus.size() == 1) pools[thread.cpus[0]] = pool.name;
    }
  }
  return pools;
}

}  // namespace

std::vector<StrayThreads::Stray> StrayThreads::look(const Plan& plan) {
  const std::map<int, bool> earlier = std::exchange(is_told_, {});
  has_suspect_ = false;
  const std::map<int, std::string> pools = workers_cpus(plan);
  std::vector<Stray> strays;
  if (pools.empty()) return strays;
  std::error_code error;
  for (std::filesystem::directory_iterator task("/proc/self/task", error), end;
       !error && task != end; task.increment(error)) {
    const int id = std::stoi(task->path().filename());
    if (id == getpid() || LibraryThread::has_id(id)) continue;
    IdMask mask;
    mask.add_cpus_of(id);
    const auto pool = pools.find(mask.only_id());
    if (pool == pools.end()) continue;
    std::string name = read_small_file(task->path() / "comm");
    if (name.empty() || name.starts_with("iou-")) continue;  // Gone, or a ring's.
    name.pop_back();
    const auto before = earlier.find(id);
    is_told_[id] = before != earlier.end() && before->second;
    has_suspect_ |= before == earlier.end();
    if (before != earlier.end() && !before->second) {
      strays.push_back({id, std::move(name), pool->first, pool->second});
    }
  }
  return strays;
}

}  // namespace bulkhead::detail
