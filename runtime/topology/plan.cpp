#include "bulkhead/plan.hpp"

#include "runtime/base/text.hpp"
#include "runtime/topology/compute_plan.hpp"
#include "runtime/topology/layout.hpp"
#include "runtime/topology/plan_text.hpp"
#include "runtime/topology/replan.hpp"

namespace bulkhead {
namespace detail {
namespace {

constexpr std::size_t fewest_cores_to_reserve_from = 8;
constexpr std::size_t cores_per_io_core = 16;
constexpr std::size_t blocking_threads_per_cpu = 4;
constexpr std::size_t fewest_blocking_threads = 16;
constexpr int blocking_nice_step = 10;
constexpr int highest_nice = 19;

void check_machine(const Machine& machine) {
  if (machine.cpus.empty()) throw UsageError("Machine::cpus is empty; it needs at least one CPU");
  for (const Cpu& cpu : machine.cpus) {
    if (std::ranges::find(machine.nodes, cpu.node, &Machine::Node::id) == machine.nodes.end()) {
      throw UsageError("Machine::nodes lacks " + listed("node", {cpu.node}) + ", which has " +
                       listed("CPU", {cpu.id}));
    }
  }
}

/// The CPUs that a pool's `.nodes` and `.cpus` leave it; never none.
template <class PoolConfig>
Cpus permitted(const Machine& machine, const PoolConfig& pool) {
  Cpus cpus = machine.cpus;
  const auto narrow = [&](const std::vector<int>& asked, int Cpu::* field, const char* setting,
                          const char* noun, const char* limit) {
    if (asked.empty()) return;
    const std::vector<int> allowed = distinct(cpus, field);
    for (const int id : asked) {
      if (has(allowed, id)) continue;
      throw UsageError("pool " + in_quotes(pool.name) + ": " + setting + " has " +
                       std::to_string(id) + ", but " + limit + " only " + listed(noun, allowed));
    }
    cpus = those(cpus, [&](const Cpu& cpu) { return has(asked, cpu.*field); });
  };
  narrow(pool.nodes, &Cpu::node, ".nodes", "node", "this process has usable CPUs on");
  narrow(pool.cpus, &Cpu::id, ".cpus", "CPU",
         pool.nodes.empty() ? "this process may use" : "its .nodes allow");
  return cpus;
}

template <class PoolConfig>
bool any_names(const std::vector<PoolConfig>& pools, const Cpus& core) {
  return std::ranges::any_of(pools, [&](const PoolConfig& pool) {
    return std::ranges::any_of(core, [&](const Cpu& cpu) { return has(pool.cpus, cpu.id); });
  });
}

void check_io_cores(const Machine& machine, const Config& config) {
  std::vector<std::size_t> sizes;
  for (const int node : distinct(machine.cpus, &Cpu::node)) {
    sizes.push_back(by_core(on_node(machine.cpus, node)).size());
  }
  const auto [smallest, largest] = std::ranges::minmax(sizes);
  const std::size_t most = config.cpu.empty() ? smallest : std::min(smallest, largest - 1);
  if (*config.io_cores <= most) return;
  throw UsageError("Config::io_cores is " + std::to_string(*config.io_cores) + ", but at most " +
                   std::to_string(most) + " can be spared: the smallest node has " +
                   counted(smallest, "usable core") +
                   (most < smallest ? ", and the workers need one" : ""));
}

/// Fills `plan.io_cpus`, and returns the reason.
std::string reserve_io_cores(Plan& plan, const Config& config) {
  const Machine& machine = plan.machine;
  const std::string none = "no core is kept for IO: ";
  if (config.io_cores) {
    check_io_cores(machine, config);
    if (*config.io_cores == 0) return none + ".io_cores is 0";
  } else if (config.io.empty() && config.blocking.empty()) {
    return none + "there is no IO or blocking pool";
  } else if (quota_binds(machine)) {
    return none + "the CPU quota leaves CPUs idle anyway";
  }

  bool wanted = false;
  for (const int node : distinct(machine.cpus, &Cpu::node)) {
    std::vector<Cpus> cores = by_core(on_node(machine.cpus, node));
    const std::size_t count = config.io_cores.value_or(
        cores.size() < fewest_cores_to_reserve_from ? 0
                                                    : divide_up(cores.size(), cores_per_io_core));
    wanted |= count > 0;
    // From the back: those that an IO or blocking pool names, then the last of the commonest kind.
    // That spares both the few fastest cores and the few that are too slow for all of the IO.
    std::map<int, int> of_kind;
    for (const Cpus& core : cores) ++of_kind[core.front().slowness];
    std::erase_if(cores, [&](const Cpus& core) { return any_names(config.cpu, core); });
    std::ranges::sort(cores, {}, [&](const Cpus& core) {
      const bool named = any_names(config.io, core) || any_names(config.blocking, core);
      const Cpu& first = core.front();
      return std::tuple(named, of_kind[first.slowness], -first.slowness, first.id);
    });
    for (std::size_t kept = 0; kept < count && !cores.empty(); ++kept, cores.pop_back()) {
      for (const Cpu& cpu : cores.back()) plan.io_cpus.push_back(cpu.id);
    }
  }
  std::ranges::sort(plan.io_cpus);
  const std::string large = std::to_string(fewest_cores_to_reserve_from) + " or more cores";
  if (!wanted) return none + "no node has " + large;
  if (plan.io_cpus.empty()) return none + "compute pools name them all in .cpus";
  return "IO and blocking threads get " + listed("CPU", plan.io_cpus) + ": " +
         (config.io_cores
              ? ".io_cores is " + std::to_string(*config.io_cores)
              : "one core in " + std::to_string(cores_per_io_core) + " on nodes with " + large);
}

/// Those of `cpus` that are (or are not) kept for IO; all of them if that leaves none.
Cpus prefer_kept(const Plan& plan, const Cpus& cpus, bool kept) {
  Cpus preferred = those(cpus, [&](const Cpu& cpu) { return has(plan.io_cpus, cpu.id) == kept; });
  return preferred.empty() ? cpus : preferred;
}

ComputeRequest compute_request(const Plan& plan, const CpuPoolConfig& config) {
  const Cpus cpus = permitted(plan.machine, config);
  return {&config, config.cpus.empty() ? prefer_kept(plan, cpus, false) : cpus, cpus};
}

/// The node of each worker.
std::multiset<int> workers_nodes(const Plan& plan) {
  std::multiset<int> nodes;
  for (const PoolPlan& pool : plan.pools) {
    if (pool.kind != PoolKind::cpu) continue;
    for (const ThreadPlan& worker : pool.threads) nodes.insert(worker.node);
  }
  return nodes;
}

bool on_io_cores(const Plan& plan, const PoolPlan& pool) {
  return std::ranges::all_of(pool.threads, [&](const ThreadPlan& thread) {
    return std::ranges::includes(plan.io_cpus, thread.cpus);
  });
}

std::string cpus_reason(const Plan& plan, const PoolPlan& pool, bool named) {
  if (named) return "the CPUs are from .cpus";
  return on_io_cores(plan, pool) ? "it runs on the cores kept for IO"
                                 : "where no core is kept for IO, it may use any CPU";
}

PoolPlan plan_io(const Plan& plan, const IoPoolConfig& config) {
  const Cpus cpus = permitted(plan.machine, config);
  std::vector<int> nodes = nodes_from_caller(plan.machine, cpus);
  std::string size_reason = "one thread for each node that its settings name";
  const std::multiset<int> busy = workers_nodes(plan);
  if (config.cpus.empty() && config.nodes.empty()) {
    if (busy.empty()) {
      nodes.resize(1);
      size_reason = "one thread, as there are no workers to follow";
    } else {
      std::erase_if(nodes, [&](int node) { return !busy.contains(node); });
      size_reason = "one thread for each node that has workers";
    }
  }
  // The node of each thread. A pool that was given no place has a thread for each kept core there.
  std::vector<int> places = nodes;
  std::vector<int> for_files;
  if (config.threads != 0) {
    size_reason = "the count is from .threads";
    places.clear();
    for (std::size_t i = 0; i < config.threads; ++i) places.push_back(nodes[i % nodes.size()]);
  } else if (config.cpus.empty()) {
    for (const int node : nodes) {
      const auto is_kept = [&](const Cpu& cpu) { return has(plan.io_cpus, cpu.id); };
      const std::size_t kept = by_core(those(on_node(cpus, node), is_kept)).size();
      if (kept > 1) places.insert(places.end(), kept - 1, node);
      // One thread cannot copy from the page cache as fast as several workers consume.
      if (kept == 0 && busy.count(node) > 1) for_files.push_back(node);
    }
    if (places.size() > nodes.size()) size_reason = "one thread for each core that is kept for IO";
  }

  PoolPlan pool;
  pool.name = config.name;
  pool.kind = PoolKind::io;
  pool.file_threads = for_files.size();
  places.insert(places.end(), for_files.begin(), for_files.end());
  pool.max_threads = places.size();
  pool.nice = config.nice;
  for (const int node : places) {
    const Cpus local = on_node(cpus, node);
    pool.threads.push_back(thread_on(config.cpus.empty() ? prefer_kept(plan, local, true) : local));
  }
  pool.reasons = {size_reason, cpus_reason(plan, pool, !config.cpus.empty())};
  if (pool.file_threads != 0) {
    pool.reasons.emplace_back(
        "a node with several workers and no such core has a second, for files");
  }
  return pool;
}

PoolPlan plan_blocking(const Plan& plan, const BlockingPoolConfig& config) {
  const Cpus cpus = permitted(plan.machine, config);
  PoolPlan pool;
  pool.name = config.name;
  pool.kind = PoolKind::blocking;
  pool.threads = {thread_on(config.cpus.empty() ? prefer_kept(plan, cpus, true) : cpus)};
  const std::size_t automatic =
      std::max(fewest_blocking_threads, blocking_threads_per_cpu * parallelism(plan.machine));
  if (config.max_threads != 0) {
    pool.max_threads = config.max_threads;
    pool.reasons = {"the limit is from .max_threads"};
  } else if (config.min_threads > automatic) {
    pool.max_threads = config.min_threads;
    pool.reasons = {"the limit is from .min_threads"};
  } else {
    pool.max_threads = automatic;
    pool.reasons = {counted(blocking_threads_per_cpu, "thread") +
                    " for each usable CPU, and at least " +
                    std::to_string(fewest_blocking_threads)};
  }
  pool.reasons.push_back(cpus_reason(plan, pool, !config.cpus.empty()));
  pool.nice = config.nice;
  if (!pool.nice && on_io_cores(plan, pool)) {
    pool.nice = std::min(highest_nice, plan.machine.nice + blocking_nice_step);
    pool.reasons.emplace_back("its priority is lower, so that IO threads there come first");
  }
  return pool;
}

}  // namespace
}  // namespace detail

const PoolPlan& Plan::pool(std::string_view name) const {
  std::string known;
  for (const PoolPlan& candidate : pools) {
    if (candidate.name == name) return candidate;
    known.append(known.empty() ? "" : ", ").append(detail::in_quotes(candidate.name));
  }
  throw UsageError("the plan has no pool " + detail::in_quotes(name) + "; it has " +
                   (known.empty() ? "none" : known));
}

Plan make_plan(const Machine& machine, const Config& config) {
  using namespace detail;
  check_machine(machine);
  Plan plan;
  plan.machine = machine;
  plan.reasons = {reserve_io_cores(plan, config)};
  for (const int node : distinct(machine.cpus, &Cpu::node)) {
    const int memory = nearest_memory(machine, node);
    if (memory == node || memory < 0) continue;
    plan.reasons.push_back(listed("node", {node}) + " has no usable memory, so it draws on " +
                           listed("node", {memory}));
  }
  if (!machine.is_this_host) {
    plan.reasons.emplace_back("no thread is really pinned, as these may not be this host's CPUs");
  }
  plan.service = thread_on(prefer_kept(plan, machine.cpus, true));

  std::vector<ComputeRequest> requests;
  requests.reserve(config.cpu.size());
  for (const CpuPoolConfig& pool : config.cpu) requests.push_back(compute_request(plan, pool));
  plan.pools = plan_compute(machine, requests);
  if (std::string advice = advice_on_mask(machine, config); !advice.empty()) {
    plan.reasons.push_back(std::move(advice));
  }
  for (const auto& pool : config.io) plan.pools.push_back(plan_io(plan, pool));
  for (const auto& pool : config.blocking) plan.pools.push_back(plan_blocking(plan, pool));
  return plan;
}

std::string detail::advice_on_mask(const Machine& machine, const Config& config) {
  const auto is_automatic = [](const CpuPoolConfig& pool) {
    return pool.workers == 0 && pool.cpus.empty();
  };
  const bool has_more =
      machine.cpuset_cpus > machine.cpus.size() &&
      machine.cpu_quota.value_or(HUGE_VAL) > static_cast<double>(machine.cpus.size());
  if (!has_more || by_core(machine.cpus).size() != 1 ||
      std::ranges::none_of(config.cpu, is_automatic))
    return {};
  return "the main thread's mask leaves the workers one core, with " +
         listed("CPU", distinct(machine.cpus, &Cpu::id)) + ", of " +
         counted(machine.cpuset_cpus, "CPU") +
         ": OMP_PROC_BIND, an MPI launcher or taskset may have set it. If that is meant, set "
         ".workers";
}

Plan detail::replan(const Plan& plan, const Config& config, std::string_view name) {
  const PoolPlan& old = plan.pool(name);
  const auto settings = [&](const auto& pools) {
    const auto found = std::ranges::find_if(pools, [&](auto& pool) { return pool.name == name; });
    if (found == pools.end()) throw UsageError("the config has no such pool as " + in_quotes(name));
    return found;
  };
  Plan next = plan;
  PoolPlan& placed = next.pools[&old - plan.pools.data()];
  if (old.kind == PoolKind::io) {
    placed = plan_io(plan, *settings(config.io));
  } else if (old.kind == PoolKind::blocking) {
    placed = plan_blocking(plan, *settings(config.blocking));
  } else {
    std::vector<ComputeRequest> requests;
    for (const CpuPoolConfig& pool : config.cpu) {
      requests.push_back(compute_request(plan, pool));
      if (pool.name != name) requests.back().settled = &plan.pool(pool.name);
    }
    // Starting from where the pool is keeps its workers beside their memory.
    Machine from_here = plan.machine;
    if (std::ranges::find(old.threads, from_here.caller_node, &ThreadPlan::node) ==
        old.threads.end()) {
      from_here.caller_node = old.threads.front().node;
    }
    placed = plan_compute(from_here, requests)[settings(config.cpu) - config.cpu.begin()];
  }
  return next;
}

}  // namespace bulkhead
